"""Calibrating from the editor: recording one tag as it is carried around, and fitting the site to that."""
