"""All that the model's three files are told of a site."""

from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from crossfix.locating.tuples.beam_directions import usual_box_m
from crossfix.locating.tuples.beam_tables import beam_tables
from crossfix.locating.tuples.geometry import anchor_table, mounting
from crossfix.radio.echoes import clearances_m
from crossfix.shared.bundles.tuning import CODE, Tuning
from crossfix.shared.site import Site


class _EncoderTables(dict[str, np.ndarray]):
    """Unlike a plain dict, this can be referred to weakly."""


#: Beams take about 10 ms and 0.5 MB an anchor, so a new revision of a site shares those that the old one still holds.
_in_use: WeakValueDictionary[bytes, _EncoderTables] = WeakValueDictionary()


class SiteTables:
    """A calibrated site's tables, with what a survey has taught of it. Each is worked out when it is first needed."""

    def __init__(self, site: Site, tuning: Tuning | None = None) -> None:
        self.site = site
        self._codes = tuning.codes(site) if tuning else np.zeros((len(site.anchors), CODE))
        #: (anchor, low and high, xyz): how far the surfaces of each anchor's room are.
        self.clearances_m = clearances_m(site)
        for anchor, clearance_m in tuning.clearances_m(site).items() if tuning else ():
            self.clearances_m[anchor] = clearance_m
        self._encoders: dict[int, dict[str, np.ndarray]] = {}

    def encoder(self, anchor: int) -> dict[str, np.ndarray]:
        """Return the encoder's inputs that are the same for all of an anchor's packets."""
        if anchor not in self._encoders:
            site, clearance_m = self.site, self.clearances_m[anchor]
            hanging = mounting(site, anchor, clearance_m, self._codes[anchor])
            sources = (
                *hanging,
                site.elements_m[anchor],
                site.rotations[anchor],
                clearance_m,
                usual_box_m(site, anchor),
            )
            key = b"".join(source.tobytes() for source in sources)
            if (tables := _in_use.get(key)) is None:
                tables = _EncoderTables(beam_tables(site, anchor, clearance_m)._asdict() | hanging._asdict())
            self._encoders[anchor] = _in_use[key] = tables
        return self._encoders[anchor]

    @cached_property
    def anchors(self) -> np.ndarray:
        """See `anchor_table`."""
        return anchor_table(self.site, self.clearances_m, self._codes)
