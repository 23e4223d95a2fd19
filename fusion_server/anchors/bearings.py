"""The anchors' own bearings of recent fixes, and how far they are off."""

import numpy as np

from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.fusing.recent import Recent
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.shared.geometry import angle_between_deg, comparable_m
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: A residual is taken over about this many of the latest fixes, none much older than the newest.
SAMPLE_FIXES = 100
SAMPLE_S = 30.0


def bearings_of(engine: Engine, fixes: Fixes, joined: Joined | None) -> np.ndarray:
    """Return (fix, anchor, xyz). Central engines work bearings out only when asked, so they are asked here."""
    return fixes.bearings if joined is None else engine.locate(joined, bearings=True).bearings


def bearing_residuals_deg(
    site: Site, engine: Engine, recent: Recent, checks: LiveChecks, utc_s: float
) -> dict[str, float]:
    """Return, for each anchor that has any, the median angle between its recent bearings and the positions.

    Only the checks' samples hold the bearings of an anchor that is not trusted.
    """
    samples: list[tuple[Fixes, Joined | None]] = []
    wanted = SAMPLE_FIXES
    for batch in reversed(recent.after(0)):
        if wanted > 0 and batch.fixes is not None and batch.fixes.time_s[0] > utc_s - SAMPLE_S:
            samples.append((batch.fixes[:wanted], batch.joined and batch.joined[:wanted]))
            wanted -= len(batch.fixes)
    sampled = _residuals_deg(site, engine, [*checks.recent.copy()]) if checks.faults else {}
    return _residuals_deg(site, engine, samples) | {name: sampled[name] for name in checks.faults if name in sampled}


def _residuals_deg(site: Site, engine: Engine, samples: list[tuple[Fixes, Joined | None]]) -> dict[str, float]:
    if not samples:
        return {}
    # Just after a change of model, some batches may have their reports and others not.
    samples = [(fixes, joined) for fixes, joined in samples if (joined is None) == (samples[0][1] is None)]
    fixes = Fixes.concat([fixes for fixes, _ in samples])
    parts = [joined for _, joined in samples if joined is not None]
    bearings = bearings_of(engine, fixes, Joined.concat(parts) if parts else None)
    towards_m = comparable_m(fixes.position_m[:, None] - site.positions_m, bearings, site.rotations)
    return {
        name: round(float(np.nanmedian(residual_deg)), 2)
        for name, residual_deg in zip(site.anchor_ids, angle_between_deg(bearings, towards_m).T, strict=True)
        if np.isfinite(residual_deg).any()
    }
