"""What a server has learned, and how much of it still holds when the site file changes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter

from crossfix.radio.learned import Correction, Learned
from crossfix.shared.site import Site
from crossfix.shared.site.site import digest_of_json
from crossfix.survey.learning.sample import TrafficSample

#: With more estimates than this, every second one of the older half is dropped.
MAX_ESTIMATES = 240


class Estimate(NamedTuple):
    """The mean horizontal error that a fit expected of a single fix."""

    time_s: float
    accuracy_m: float


class _Entry(NamedTuple):
    """An anchor as the site file had it."""

    digest: str
    range_bias_m: float
    range_scale: float


@dataclass(frozen=True)
class _Basis:
    """What of the site file the corrections were made to."""

    anchors: dict[str, _Entry]
    error_model: str

    @classmethod
    def of(cls, site: Site) -> Self:
        anchors = {
            name: _Entry(digest_of_json(site.geometry[name]), each.range_bias_m, each.range_scale)
            for name, each in zip(site.anchor_ids, site.calibrations, strict=True)
        }
        return cls(anchors, digest_of_json(site.error_model.model_dump()))


_REST = TypeAdapter(tuple[_Basis, tuple[Estimate, ...]])


@dataclass(frozen=True, eq=False)
class Knowledge:
    """All that is kept over a restart. A site here is an engine's, which a tuned bundle may have calibrated."""

    learned: Learned
    basis: _Basis
    #: The oldest first.
    estimates: tuple[Estimate, ...] = ()
    #: What the last fit was given. Only the server that fits holds it.
    sample: TrafficSample | None = None

    @classmethod
    def blank(cls, site: Site) -> Self:
        """Return what is known before any traffic."""
        return cls(Learned(site.error_model), _Basis.of(site))

    def to_json(self) -> dict[str, Any]:
        """Return all but the sample as plain JSON values."""
        basis, estimates = _REST.dump_python((self.basis, self.estimates), mode="json")
        return {"learned": self.learned.to_json(), "basis": basis, "estimates": estimates}

    @classmethod
    def from_json(cls, values: Any, sample: TrafficSample | None) -> Self:
        """Undo `to_json`. Raises ValueError for anything else."""
        if not isinstance(values, dict):
            raise ValueError("it is no JSON object")
        rest = _REST.validate_python((values.get("basis"), values.get("estimates")))
        return cls(Learned.from_json(values.get("learned")), *rest, sample)

    def after_fit(self, learned: Learned, sample: TrafficSample, utc_s: float) -> Self:
        """Take the outcome of a fit."""
        estimates = self.estimates
        if learned.accuracy_m is not None:
            estimates += (Estimate(round(utc_s, 1), round(learned.accuracy_m, 4)),)
        if len(estimates) > MAX_ESTIMATES:
            estimates = estimates[: MAX_ESTIMATES // 2 : 2] + estimates[MAX_ESTIMATES // 2 :]
        return replace(self, learned=learned, sample=sample, estimates=estimates)

    def under(self, site: Site) -> Self:
        """Return what holds for a revision of the site, which is this very object if nothing that matters differs.

        An anchor that was edited loses its correction and its part of the sample. If most were, the file has been
        calibrated or has had the corrections written in, and learning starts over.
        """
        basis, learned = _Basis.of(site), self.learned
        if basis == self.basis:
            return self
        before = self.basis.anchors
        same = {name for name, entry in basis.anchors.items() if before.get(name) == entry}
        if 2 * len(same) < len(before.keys() & basis.anchors.keys()) or not same:
            return type(self)(Learned(site.error_model, shared_error_m=learned.shared_error_m), basis, self.estimates)

        corrections, deviations = (
            {name: each for name, each in table.items() if name in same}
            for table in (learned.corrections, learned.deviations)
        )
        if (learned.range_bias_m, learned.range_scale) != (0, 1):
            # A bias or a scale that the user has just given is meant to be the whole of it.
            cancelling = Correction(range_bias_m=-learned.range_bias_m, range_stretch=1 - learned.range_scale)
            for name, entry in basis.anchors.items():
                if entry[1:] != before.get(name, ("", 0, 1))[1:]:
                    corrections[name] = cancelling
        learned = replace(learned, corrections=corrections, deviations=deviations, loose_ids=learned.loose_ids & same)
        learned = replace(learned, gains_db={name: each for name, each in learned.gains_db.items() if name in same})
        if basis.error_model != self.basis.error_model:
            learned = replace(learned, error_model=site.error_model, likeliest_errors=None)
        sample = self.sample and self.sample.where(
            np.isin(self.sample.anchor_ids, [*same])[self.sample.sightings.anchor]
        )
        if sample and sample.levels:
            sample = replace(sample, levels=sample.levels.of_anchors(sorted(same)))
        return type(self)(learned, basis, self.estimates, sample)
