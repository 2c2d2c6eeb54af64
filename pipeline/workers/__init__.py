"""Processes with a device open, in which a driver may crash or hang at no cost to their parent."""
