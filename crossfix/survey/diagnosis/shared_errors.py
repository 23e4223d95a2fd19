"""Finding an error that the ranges of all anchors share, for which no one of them is to blame."""

from typing import NamedTuple

import numpy as np

from crossfix.locating.seen import SeenReports
from crossfix.radio.learned import Learned
from crossfix.radio.links import links_of, medians
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.findings import Finding
from crossfix.survey.diagnosis.mistakes import CALIBRATE
from crossfix.survey.diagnosis.traffic import MIN_FIXES, Traffic
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector

#: An error is named if it puts a typical range off by this much, and by this many times the scatter that it leaves.
_MIN_ERROR_M, _MIN_SCATTERS = 0.25, 1.5
#: Of a bias and a scale, one that makes less than this share of the error is not mentioned.
_MIN_SHARE = 0.25
_MIN_ANCHORS = 3


class _Fit(NamedTuple):
    bias_m: float
    scale: float
    scatter_m: float


def shared_range_error(traffic: Traffic) -> tuple[list[Finding], Site]:
    """Return the finding, if there is one, and the site with that error corrected."""
    site = traffic.site
    ranging = np.unique(traffic.joined.reports.anchor[np.isfinite(traffic.joined.reports.range_m)]).tolist()
    if len(ranging) < _MIN_ANCHORS or len(joined := traffic.sample(ranging, _MIN_ANCHORS)) < MIN_FIXES:
        return [], site
    fit = _against_truth(site, joined) if traffic.has_truth else _from_traffic(traffic, joined)
    stretch_m = (1 - 1 / fit.scale) * (float(np.nanmedian(joined.reports.range_m)) - fit.bias_m)
    error_m = abs(fit.bias_m + stretch_m)
    if not error_m >= max(_MIN_ERROR_M, _MIN_SCATTERS * fit.scatter_m):
        return [], site
    parts = {f"{abs(fit.scale - 1):.0%}": stretch_m, f"{abs(fit.bias_m):.1f} m": fit.bias_m}
    words = [
        f"{size} too {'long' if by_m > 0 else 'short'}"
        for size, by_m in parts.items()
        if abs(by_m) >= _MIN_SHARE * error_m
    ]
    finding = Finding("ranges", f"the ranges of all anchors are about {' and '.join(words)}", CALIBRATE)
    return [finding], Learned(site.error_model, fit.bias_m, fit.scale).applied(site)


def _against_truth(site: Site, joined: Joined) -> _Fit:
    """Take the typical anchor's bias or its scale, whichever leaves less. A few points cannot show both."""
    links = links_of(joined)
    distance_m = np.linalg.norm(joined.truth_m[links.fix] - site.positions_m[links.anchor], axis=1)

    def typical(values: np.ndarray) -> float:
        return float(np.nanmedian(medians(values, links.anchor, len(site.anchors))))

    scale = min(max(typical(links.range_m / np.maximum(distance_m, 0.1)), 0.5), 2)
    tried = (typical(links.range_m - distance_m), 1.0), (0.0, scale)
    fits = (_Fit(*each, 1.5 * typical(np.abs(links.range_m - each[0] - each[1] * distance_m))) for each in tried)
    return min(fits, key=lambda fit: fit.scatter_m)


def _from_traffic(traffic: Traffic, joined: Joined) -> _Fit:
    found = traffic.engine.locate(joined)
    joined, found = joined[found.answered], found[found.answered]
    if len(joined) < MIN_FIXES:
        return _Fit(0, 1, 0)
    sample = Collector(traffic.site).sample_of(found.position_m, SeenReports(joined))
    learned = Learner(traffic.site).fit(sample)
    return _Fit(learned.range_bias_m, learned.range_scale, learned.error_model.range_m)
