"""Comparing an edit with its original: is the scene still there, and each labelled object?"""
