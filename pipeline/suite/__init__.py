"""Many cases: finding them, and running them into one report."""
