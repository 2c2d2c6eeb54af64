"""OpenCL C: one template per strategy, and the helper functions in `math/`."""
