"""Anchors check each other: finding, in ordinary traffic, the one that is knocked, moved, swapped or broken."""
