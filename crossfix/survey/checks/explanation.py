"""One guess at what is wrong, and its wording as a fault."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.survey.checks.faults import Fault, Kind
from crossfix.survey.checks.fitting import Fit
from crossfix.survey.checks.screen import LEAST_PLACES
from crossfix.survey.diagnosis.guesses import SWAPPED_KEYS
from crossfix.survey.edits import pose_keys

#: Right under an anchor, a smaller change than these already bends bearings far, yet does little harm.
_LEAST_TURN_DEG, _LEAST_SHIFT_M = 7.0, 0.65
#: Among so few anchors, a fault makes all of them look wrong. If they measure only directions, the slight errors of
#: sound ones can also add up to a shift of 0.8 m.
FEW_ANCHORS, _LEAST_SHIFT_AMONG_FEW_M = 4, 0.9


@dataclass(frozen=True)
class Explanation:
    """What is taken to be wrong with which anchors, and the fit of a window if so."""

    kind: Kind
    anchors: tuple[int, ...]
    fit: Fit
    #: The log of its posterior odds against the site file as it is.
    log_odds: float

    @property
    def is_pose(self) -> bool:
        """Whether it gives one anchor a pose of its own."""
        return self.kind in ("knocked", "moved")

    @property
    def places(self) -> float:
        """In how many places the tags were, if it is right."""
        return float(self.fit.weight.sum())

    def is_gross(self, share: float = 1) -> bool:
        """Say whether it rests on enough places and, for a pose, reaches a share of the `LIMITS`."""
        if self.places < LEAST_PLACES:
            return False
        if self.kind != "frozen" and all(self.fit.may_be_blocked(anchor, share) for anchor in self.anchors):
            return False
        if not self.is_pose:
            return True
        window = self.fit.window
        among_few = len(np.unique(window.sightings.anchor)) <= FEW_ANCHORS and not window.dimensions[:, 1].any()
        least_shift_m = _LEAST_SHIFT_AMONG_FEW_M if among_few else _LEAST_SHIFT_M
        if self.turn_deg < share * _LEAST_TURN_DEG and self.shift_m < share * least_shift_m:
            return False
        links = np.flatnonzero((self.fit.window.sightings.anchor == self.anchors[0]) & (self.fit.clear > 0.1))
        return len(links) > 0 and self.fit.misdirection(links, self.fit.poses) >= share

    @property
    def turn_deg(self) -> float:
        """By how much the first anchor has turned, about any axis. A mirror image counts as half a turn."""
        turn = self.fit.poses.frames[self.anchors[0]] @ self.fit.site.rotations[self.anchors[0]].T
        return 180.0 if np.linalg.det(turn) < 0 else float(np.degrees(Rotation.from_matrix(turn).magnitude()))

    @property
    def shift_m(self) -> float:
        """How far the first anchor has moved."""
        return float(np.linalg.norm((self.fit.poses.positions_m - self.fit.site.positions_m)[self.anchors[0]]))

    def fault(self, *, with_pose: bool) -> Fault:
        """Put it in words. A new pose is offered only if asked for; a swap needs no measuring and always is."""
        boards = [self.fit.site.anchors[anchor] for anchor in self.anchors]
        ids = tuple(board.id for board in boards)
        if len(ids) == 4:
            pairs = f"{ids[0]!r} and {ids[1]!r}, or {ids[2]!r} and {ids[3]!r}"
            return Fault(self.kind, ids, f"anchors {pairs}, are swapped; the layout is too symmetric to tell which")
        if self.kind == "swapped":
            poses = [board.model_dump(mode="json", include=set(SWAPPED_KEYS["ids"])) for board in reversed(boards)]
            message = f"anchors {ids[0]!r} and {ids[1]!r} are in each other's place"
            return Fault(self.kind, ids, message, dict(zip(ids, poses, strict=True)))
        what = {
            "knocked": "is mirrored" if self._mirrored else f"has turned by about {self.turn_deg:.0f} degrees",
            "moved": f"is about {self.shift_m:.1f} m from where the site file puts it",
            "frozen": "reports the same wherever the tags are",
            "noisy": "reports what has nothing to do with where the tags are",
        }[self.kind]
        change = {ids[0]: self._keys()} if with_pose and self.is_pose else {}
        return Fault(self.kind, ids, f"anchor {ids[0]!r} {what}", change)

    @property
    def _mirrored(self) -> bool:
        return bool(np.linalg.det(self.fit.poses.frames[self.anchors[0]]) < 0)

    def _keys(self) -> dict[str, Any]:
        anchor, poses = self.anchors[0], self.fit.poses
        board, keys = self.fit.site.anchors[anchor], dict[str, Any]()
        angles_deg = pose_keys(poses.frames[anchor] * [1, -1 if self._mirrored else 1, 1], board)
        keys |= {key: round(value, 1) for key, value in angles_deg.items() if abs(value - getattr(board, key)) > 0.05}
        if self.shift_m:
            keys["position_m"] = poses.positions_m[anchor].round(2).tolist()
        return keys | ({"mirrored": not board.calibration.mirrored} if self._mirrored else {})
