"""Orthonormal bases that give n copies of a state their coordinates."""
