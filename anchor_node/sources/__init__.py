"""Where an anchor's reports come from."""
