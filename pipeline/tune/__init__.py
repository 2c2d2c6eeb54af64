"""Autotuning: the search for the fastest strategy and settings on a device."""
