"""Devices, schedules and checkpoints that all neural training shares."""
