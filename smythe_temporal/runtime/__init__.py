"""Settings, the connection to Temporal, the embedded server and the worker."""
