"""A second server that waits, and takes the place of one that has died or hangs."""
