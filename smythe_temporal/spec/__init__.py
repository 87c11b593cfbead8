"""What a run is: graphs, requests, state and the messages between workflow and steps."""
