"""Measuring a dataset: one module for each family of metrics."""
