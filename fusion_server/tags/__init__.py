"""What the server knows of each tag, from its admission to its deletion."""
