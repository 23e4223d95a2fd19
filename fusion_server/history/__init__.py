"""Positions and events in a database."""
