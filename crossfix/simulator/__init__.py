"""Radio channels and moving tags."""
