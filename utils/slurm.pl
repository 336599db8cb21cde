#!/usr/bin/env python3
"""Run jobs on Slurm, with the command line of Kaldi's slurm.pl."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from pyhardmine.execution.launcher import main

sys.exit(main("slurm.pl"))
