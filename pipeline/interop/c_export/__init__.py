"""Writes a case as a C library that needs only OpenCL."""
