"""What agents remember between runs: five layers of entries, and past outcomes."""
