"""Joining two people's changes to one site."""
