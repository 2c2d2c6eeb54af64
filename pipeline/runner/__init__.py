"""Devices, builds, buffers and timing: the only part that talks to OpenCL."""

from .environment import prepare

# Drivers read their settings when they load, which importing pyopencl may cause.
prepare()
