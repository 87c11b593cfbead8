"""What agents remember between runs: five layers of entries, kept by tenant."""
