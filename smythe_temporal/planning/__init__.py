"""From a goal to a graph: architects, the choice of agents, estimates and past outcomes."""
