"""Word error rate, intervals, recovery and word categories."""
