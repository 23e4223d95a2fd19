"""Getting the site and the model from the server, for an anchor that has no site file."""
