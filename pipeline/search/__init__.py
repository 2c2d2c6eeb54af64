"""Searching for better settings, for failures, and for smaller failures."""
