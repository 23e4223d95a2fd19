"""Every feature's time and memory, in a site of one floor and in one of ten."""
