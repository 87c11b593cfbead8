"""Plain Temporal activities and the Swarm that serves them: a pattern for a company's own code."""
