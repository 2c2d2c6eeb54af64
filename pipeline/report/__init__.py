"""Results, plans and tables, written for people and for programs."""
