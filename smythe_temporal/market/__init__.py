"""Who gets a task: bids, auctions, coalitions, routing and reputation."""
