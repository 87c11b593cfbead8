"""Where things are kept: runs' values in a folder or on S3, the SQL database, and Redis."""
