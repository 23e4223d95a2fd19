"""Fitting a site file to recordings, as docs/guides/calibration.md describes it."""
