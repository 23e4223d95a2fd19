"""Learning from recordings with known positions: scoring, cross-validation, calibration and diagnosis."""
