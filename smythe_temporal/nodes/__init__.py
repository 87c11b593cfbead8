"""The kinds of node. `kinds.py` lists them."""
