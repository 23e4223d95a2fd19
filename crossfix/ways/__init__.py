"""The ways through a building, for the simulator's walkers and for walking distances."""
