"""Per-axis angles, which some anchors report in place of an azimuth and an elevation.

Each angle is measured off one axis of the array on its own. For the unit vector u towards the tag, in the anchor's
frame, u_y = sin(horizontal) and u_z = sin(vertical). A spherical pair has u_y = cos(elevation) sin(azimuth) and
u_z = sin(elevation). So the vertical angle is the elevation, and only the horizontal one needs converting.
"""

import numpy as np

#: Noise can make the two angles add up to more than 90 degrees, which no direction does. The nearest azimuth is 90.
#: This share of the excess is added to it: at most 0.9 degrees, and enough for the conversion to be undone exactly.
_EXCESS_KEPT = 0.01


def azimuth_from_per_axis(horizontal_deg: np.ndarray, elevation_deg: np.ndarray) -> np.ndarray:
    """Return the azimuths (...) of per-axis pairs (...). An angle with no elevation is left as it is."""
    elevation_deg = np.nan_to_num(elevation_deg)
    excess_deg = np.abs(horizontal_deg) + np.abs(elevation_deg) - 90
    sine = np.sin(np.radians(horizontal_deg)) / np.cos(np.radians(elevation_deg))
    sideways_deg = np.sign(horizontal_deg) * (90 + _EXCESS_KEPT * excess_deg)
    return np.where(excess_deg > 0, sideways_deg, np.degrees(np.arcsin(np.clip(sine, -1, 1))))


def per_axis_from_azimuth(azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> np.ndarray:
    """Return the horizontal angles (...) that `azimuth_from_per_axis` turned into these azimuths (...)."""
    elevation_deg = np.nan_to_num(elevation_deg)
    excess_deg = (np.abs(azimuth_deg) - 90) / _EXCESS_KEPT
    sine = np.sin(np.radians(azimuth_deg)) * np.cos(np.radians(elevation_deg))
    sideways_deg = np.sign(azimuth_deg) * np.minimum(90 - np.abs(elevation_deg) + excess_deg, 90)
    return np.where(excess_deg > 0, sideways_deg, np.degrees(np.arcsin(sine)))
