"""Tables as people save them, recordings and plots."""
