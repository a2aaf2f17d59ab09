"""Ranking several methods on the same originals."""
