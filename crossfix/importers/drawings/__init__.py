"""Floors, walls and rooms from architects' drawings and indoor maps."""
