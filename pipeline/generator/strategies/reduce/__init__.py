"""Softmax, norms and reductions."""
