"""Who gets a task: the scoring of bids, auctions, coalitions and routing. It does no I/O."""
