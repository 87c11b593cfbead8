"""The review table: typed columns, cells with their quotes, and scores against labels."""
