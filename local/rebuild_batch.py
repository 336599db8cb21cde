#!/usr/bin/env python3
"""Run `pyhardmine rebuild-batch`."""

from pyhardmine.cli.main import run_tool

run_tool(__file__)
