"""Decides how each operand reaches a main loop: in place, through a hook, or from a stored copy."""
