"""A model answers an instruction, with whatever tools its agent has."""
