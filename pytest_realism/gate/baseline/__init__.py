"""Baselines: recording a run, and saying how a later one differs from it."""
