"""Texture fidelity: maps of a frame, scores over them, and a diagnosis."""
