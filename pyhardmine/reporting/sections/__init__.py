"""The tables, prose and figures of a report, built from its metrics."""
