#!/usr/bin/env python3
"""Run jobs on Grid Engine, with the command line of Kaldi's queue.pl."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from pyhardmine.execution.cluster_launcher import run_cluster_tasks
from pyhardmine.execution.launcher import run_launcher
from pyhardmine.execution.schedulers import GRID_ENGINE

sys.exit(run_launcher("queue.pl", lambda request: run_cluster_tasks(request, GRID_ENGINE)))
