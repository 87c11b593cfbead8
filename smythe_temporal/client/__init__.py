"""Start, follow, decide and resume runs."""
