"""The value store and the SQL database."""
