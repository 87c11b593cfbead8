"""The Temporal activities: thin, over the objects that this worker was given."""
