"""The one bundle adjustment. Calibration, laying out by walking and the learner all call it."""
