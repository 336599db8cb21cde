"""Cached steps, and the execution of their jobs on this machine or on a cluster."""
