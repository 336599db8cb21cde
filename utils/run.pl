#!/usr/bin/env python3
"""Run jobs on this machine, with the command line of Kaldi's run.pl."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from pyhardmine.execution.launcher import run_launcher
from pyhardmine.execution.local_launcher import run_local_tasks

sys.exit(run_launcher("run.pl", run_local_tasks))
