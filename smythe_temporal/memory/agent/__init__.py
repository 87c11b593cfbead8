"""An agent that recalls before it answers and learns afterwards. Each turn is a run."""
