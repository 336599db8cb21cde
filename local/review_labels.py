#!/usr/bin/env python3
"""Run `pyhardmine review-labels`."""

from pyhardmine.cli.main import run_tool

run_tool(__file__)
