"""Fitting, storing and loading a reference: what real frames of each condition look like."""
