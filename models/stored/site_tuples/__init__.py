"""The `tuples` model of release 0.1.0, which holds one site. It is kept so that its checkpoints still export."""
