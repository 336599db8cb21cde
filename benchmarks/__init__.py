"""Timing every stage and tool. docs/performance.md has the results."""
