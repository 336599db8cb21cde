"""Commands, each of which parses its options, calls one function and formats the result.

They import the library lazily, so that `--help` loads only Click.
"""
