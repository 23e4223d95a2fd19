"""What the server knows of each anchor: whether it is up, and whether it can be trusted."""
