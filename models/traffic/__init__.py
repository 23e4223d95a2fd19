"""Tuning the built-in model to traffic: recordings that have no ground truth."""
