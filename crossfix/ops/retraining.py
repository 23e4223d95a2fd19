"""Keeping a bundle from being replaced by a worse one."""

from pathlib import Path

import numpy as np

from crossfix.locating.engines import bundle_engine
from crossfix.models.job import TrafficCheck
from crossfix.models.traffic.agreement import Disagreement
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.simulator.miscalibration import recalibrated
from crossfix.survey.points import point_of, point_weights
from crossfix.survey.score import horizontal_error_m

#: One model's positions in torch and in ONNX may differ by this much, so a smaller difference is a tie.
_TIE_M, _TIE_DEG = 1e-3, 0.01


class Incumbent:
    """The bundle that a training would replace."""

    def __init__(self, site: Site, folder: Path) -> None:
        bundle = load_bundle(folder, site)
        self._folder, self._engine, self._figures = folder, bundle_engine(site, bundle), bundle.manifest.validation

    @staticmethod
    def find(site: Site, folder: Path) -> "Incumbent | None":
        """Return the bundle in a folder. One that is damaged, or no longer fits the site, has no score to defend."""
        try:
            return Incumbent(site, folder)
        except InputError:
            return None

    def refuse_without_survey(self, *, has_traffic: bool) -> None:
        """Refuse to replace a model with one that cannot be scored as it was: on real points, or on traffic."""
        if self._figures.get("simulated") is False:
            raise InputError(
                f"the bundle in {self._folder} was made with a survey, and without one the two cannot be compared. "
                "Give --data with ground truth, choose another --out, or add --force to replace it"
            )
        if "traffic" in self._figures and not has_traffic:
            raise InputError(
                f"the bundle in {self._folder} was tuned on traffic, and without any the two cannot be compared. "
                "Give --data, choose another --out, or add --force to replace it"
            )

    def refuse_more_disagreement(self, check: TrafficCheck) -> None:
        """Refuse a model with which the anchors disagree more than with this bundle, on the same traffic."""
        old_deg = Disagreement.of(self._engine, check.raw, check.place).typical_deg
        if check.after_deg > old_deg + _TIE_DEG:
            raise InputError(
                f"the anchors disagree more with the new model ({check.after_deg:.2f} degrees) than with the bundle "
                f"in {self._folder} ({old_deg:.2f}), which therefore stays; --force replaces it"
            )

    def refuse_worse(self, site: Site, held_out: Joined, error_m: np.ndarray, *, cross_validated: bool) -> None:
        """Refuse a model whose errors (fix,) are larger than this bundle's on the same fixes, each point alike.

        Cross-validation holds out the survey's own points in turn, and this bundle may have learned those very
        points. It is then credited with no less error than it had on points that it had not seen.
        """
        held_out = recalibrated(held_out, site, self._engine.site)
        old_error_m = horizontal_error_m(self._engine.locate(held_out).position_m, held_out.truth_m)
        both = np.isfinite(old_error_m + error_m)
        if not np.isfinite(old_error_m).any():
            return
        if not both.any():
            raise InputError(f"the new model answers none of the fixes that the bundle in {self._folder} does")
        weights = point_weights(point_of(site, held_out.truth_m[both]))
        old_m, new_m = weights @ old_error_m[both], weights @ error_m[both]
        if cross_validated and self._figures.get("simulated") is False:
            old_m = max(old_m, self._figures.get("mean_m") or 0)
        if new_m > old_m + _TIE_M:
            raise InputError(
                f"the new model is worse on the held-out points ({new_m:.3f} m) than the bundle in {self._folder} "
                f"({old_m:.3f} m), which therefore stays; --force replaces it"
            )
