"""One anchor: its report sources, its submodels and what it publishes."""
