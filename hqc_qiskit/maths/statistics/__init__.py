"""Shots: their votes, their noise, and when there are enough."""
