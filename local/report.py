#!/usr/bin/env python3
"""Run `pyhardmine report`."""

from pyhardmine.cli.main import run_tool

run_tool(__file__)
