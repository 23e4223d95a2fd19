"""The anchors' own bearings of recent fixes, and how far they are off."""

import numpy as np

from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.fusing.recent import Recent
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.shared.geometry import angle_between_deg, comparable_m
from crossfix.shared.site import Site

#: A residual is taken over about this many of the latest fixes, none much older than the newest.
SAMPLE_FIXES = 100
SAMPLE_S = 30.0


def bearing_residuals_deg(
    site: Site, engine: Engine, recent: Recent, checks: LiveChecks, utc_s: float
) -> dict[str, float]:
    """Return, for each anchor that has any, the median angle between its recent bearings and the positions.

    Only the checks' samples hold the bearings of an anchor that is not trusted.
    """
    samples: list[tuple[Fixes, Seen]] = []
    wanted = SAMPLE_FIXES
    for batch in reversed(recent.after(0)):
        if wanted > 0 and batch.located and batch.located.fixes.time_s[0] > utc_s - SAMPLE_S:
            samples.append((batch.located.fixes[:wanted], batch.located.seen[:wanted]))
            wanted -= len(batch.located.fixes)
    sampled = _residuals_deg(site, engine, [*checks.recent.copy()]) if checks.faults else {}
    return _residuals_deg(site, engine, samples) | {name: sampled[name] for name in checks.faults if name in sampled}


def _residuals_deg(site: Site, engine: Engine, samples: list[tuple[Fixes, Seen]]) -> dict[str, float]:
    if not samples:
        return {}
    # Just after a change of model, some batches may have their reports and others not.
    kind = samples[0][1]
    parts, seen = zip(*(each for each in samples if each[1].from_model == kind.from_model), strict=True)
    fixes, bearings = Fixes.concat(parts), kind.concat(seen).bearings(engine)
    towards_m = comparable_m(fixes.position_m[:, None] - site.positions_m, bearings, site.rotations)
    return {
        name: round(float(np.nanmedian(residual_deg)), 2)
        for name, residual_deg in zip(site.anchor_ids, angle_between_deg(bearings, towards_m).T, strict=True)
        if np.isfinite(residual_deg).any()
    }
