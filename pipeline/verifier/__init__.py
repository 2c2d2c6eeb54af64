"""Checks each kernel against a float64 numpy reference, within a derived bound."""
