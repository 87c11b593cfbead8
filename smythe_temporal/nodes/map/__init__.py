"""One node for each item of a list or a data room."""
