"""Random workloads, and the reduction of those that fail."""
