"""Walls from architects' drawings and indoor maps."""
