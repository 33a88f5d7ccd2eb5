"""Choosing parameters on held-out rows."""
