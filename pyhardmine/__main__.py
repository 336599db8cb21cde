"""`python -m pyhardmine`, the same as the `pyhardmine` command."""

from pyhardmine.cli.main import main

main()
