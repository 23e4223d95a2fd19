"""Laying out by walking: finding the poses of the anchors that have `surveyed = false`."""
