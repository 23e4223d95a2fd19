"""The ways in which one board hangs otherwise than the site file says, and the search for the likeliest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
from scipy.spatial.transform import Rotation

from crossfix.shared.geometry import world_from_anchor, wrap_deg
from crossfix.shared.site import Anchor
from crossfix.survey.checks.changes import ROTATION, AnchorChanges
from crossfix.survey.diagnosis.agreement import UNCHANGED, View
from crossfix.survey.diagnosis.findings import Finding

CALIBRATE = "`crossfix calibrate` mends this from a recording."
_TURNS_DEG = np.arange(-178, 181, 2)
_SHIFTS_M = np.mgrid[-8:8.1:0.5, -8:8.1:0.5, 0:1].reshape(3, -1).T
#: Rough prior odds against a site file that is right. A rarer mistake must explain the sightings better to be named.
_ODDS = {"mirror": 0.3, "roll": 0.1, "pitch": 0.01, "quarter turn": 0.1, "other turn": 0.001, "shift": 1e-4}
#: A smaller turn or shift alone is no mistake, but something for calibration to refine.
_MIN_TURN_DEG, _MIN_SHIFT_M = 10, 1.0


@dataclass(frozen=True)
class Mistake:
    """How a board really hangs, against the site file."""

    turn_deg: float = 0.0  # About the vertical.
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    mirrored: bool = False
    shift_m: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def is_gross(self) -> bool:
        """Whether it is large enough to be named."""
        large = abs(self.turn_deg) >= _MIN_TURN_DEG or np.linalg.norm(self.shift_m) >= _MIN_SHIFT_M
        return bool(large or self.roll_deg or self.pitch_deg or self.mirrored)

    def change(self, anchor: Anchor) -> AnchorChanges:
        """Return it as the checks' scorer takes it."""
        given_deg = np.array([anchor.yaw_deg, anchor.pitch_deg, anchor.roll_deg])
        really = world_from_anchor(*np.add(given_deg, [self.turn_deg, self.pitch_deg, self.roll_deg]))
        rotation_deg = Rotation.from_matrix(really @ world_from_anchor(*given_deg).T).as_rotvec(degrees=True)
        return AnchorChanges(np.array([[*rotation_deg, *self.shift_m, 0, self.mirrored]]))

    def mend(self, anchor: Anchor) -> dict[str, Any]:
        """Return the keys of the site file that put it right."""
        angles = {
            "yaw_deg": (anchor.yaw_deg, self.turn_deg),
            "pitch_deg": (anchor.pitch_deg, self.pitch_deg),
            "roll_deg": (anchor.roll_deg, self.roll_deg),
        }
        # Negating twice writes half a turn as 180, not as -180.
        keys: dict[str, Any] = {key: 0.0 - wrap_deg(-np.add(*pair)).item() for key, pair in angles.items() if pair[1]}
        if any(self.shift_m):
            keys["position_m"] = np.add(anchor.position_m, self.shift_m).round(4).tolist()
        return keys | ({"mirrored": not anchor.calibration.mirrored} if self.mirrored else {})

    def finding(self, anchor: Anchor) -> Finding:
        """Say what is wrong, and which keys fit."""
        sense = "counter-clockwise" if self.turn_deg > 0 else "clockwise"
        parts = [
            (self.mirrored, "mirrored (left and right are swapped)"),
            (self.turn_deg, f"turned by {abs(self.turn_deg):g} degrees {sense}, seen from above"),
            (self.roll_deg, f"turned by {abs(self.roll_deg):g} degrees about its boresight"),
            (self.pitch_deg, f"tilted {'up' if self.pitch_deg > 0 else 'down'} by {abs(self.pitch_deg):g} degrees"),
            (any(self.shift_m), f"about {np.linalg.norm(self.shift_m):.1f} m from where the site file puts it"),
        ]
        what, mend = " and ".join(words for applies, words in parts if applies), self.mend(anchor)
        keys = [f"{'calibration.' * (key == 'mirrored')}{key} = {orjson.dumps(mend[key]).decode()}" for key in mend]
        message = f"anchor {anchor.id!r} is {what}: its bearings fit {' and '.join(keys)}"
        return Finding("bearings", message, CALIBRATE, {anchor.id: mend})


def likeliest_mistake(view: View, anchor: Anchor) -> tuple[Mistake, float]:
    """Return the mistake that best explains a view, and its posterior log odds against the pose as given."""
    odds = {Mistake(): 1.0, Mistake(mirrored=True): _ODDS["mirror"]}
    # For a board that faces straight down or up, a roll is a turn.
    for roll_deg in (90, 180, -90) if abs(anchor.pitch_deg) != 90 else ():
        odds[Mistake(roll_deg=roll_deg)] = _ODDS["roll"]
        odds[Mistake(roll_deg=roll_deg, mirrored=True)] = _ODDS["roll"] * _ODDS["mirror"]
    for pitch_deg in range(-90, 91, 15):
        if abs(pitch_deg - anchor.pitch_deg) >= _MIN_TURN_DEG:
            odds[Mistake(pitch_deg=pitch_deg - anchor.pitch_deg)] = _ODDS["pitch"]
    turn_odds = np.select([_TURNS_DEG == 0, _TURNS_DEG % 90 == 0], [1, _ODDS["quarter turn"]], _ODDS["other turn"])
    turns, best = Rotation.from_euler("z", _TURNS_DEG[:, None], degrees=True), dict[Mistake, float]()
    for mistake, prior in odds.items():
        values = mistake.change(anchor).values.repeat(len(_TURNS_DEG), axis=0)
        values[:, ROTATION] = (turns * Rotation.from_rotvec(values[0, ROTATION], degrees=True)).as_rotvec(degrees=True)
        scores = view.log_likelihood(AnchorChanges(values)) + np.log(prior * turn_odds)
        best[replace(mistake, turn_deg=float(_TURNS_DEG[scores.argmax()]))] = scores.max()
    scores = view.log_likelihood(AnchorChanges(np.pad(_SHIFTS_M, ((0, 0), (3, 2))))) + np.log(_ODDS["shift"])
    best.setdefault(Mistake(shift_m=tuple(_SHIFTS_M[scores.argmax()].tolist())), scores.max())
    mistake = max(best, key=best.__getitem__)
    return mistake, float(best[mistake] - view.log_likelihood(UNCHANGED)[0])
