"""One of the company's own Temporal activities."""
