"""Errors, message formatting and file access that every layer uses."""

import logging

# Without a handler, logging would print warnings for an application that configured none.
logging.getLogger("pyhardmine").addHandler(logging.NullHandler())
