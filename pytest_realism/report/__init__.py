"""Showing results. Every form is made from the JSON document, which is plain data."""
