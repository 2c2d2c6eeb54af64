"""Turns expressions into OpenCL C: syntax, hooks and templates."""
