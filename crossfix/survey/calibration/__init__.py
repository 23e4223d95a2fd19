"""Fitting a site file to recordings, as docs/calibration.md describes it."""
