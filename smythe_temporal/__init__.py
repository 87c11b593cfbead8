"""Agent swarms as durable Temporal workflows."""
