"""All that the model's three files are told of a site."""

from copy import copy
from functools import cached_property
from threading import Lock
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from crossfix.locating.tuples.beam_directions import Outlook
from crossfix.locating.tuples.beam_tables import beam_tables
from crossfix.locating.tuples.geometry import COLUMNS, anchor_columns, mounting, origin_m, plan_columns
from crossfix.locating.tuples.pairing import PLACES, SAME_FLOOR_PLACES
from crossfix.locating.tuples.plans import Plans, plans
from crossfix.radio.enclosure import Enclosure, anchor_enclosures
from crossfix.radio.walls import LAYERS, SQUARES, wall_losses
from crossfix.shared.bundles.tuning import CODE, Tuning
from crossfix.shared.site import Site


class _EncoderTables(dict[str, np.ndarray]):
    """Unlike a plain dict, this can be referred to weakly."""


#: Beams take about 10 ms and 0.5 MB an anchor, so a new revision of a site shares those that the old one still holds.
_in_use: WeakValueDictionary[bytes, _EncoderTables] = WeakValueDictionary()
#: The threads that locate a recording need the same tables at the same time.
_tabulating = Lock()


class SiteTables:
    """A calibrated site's tables, with what a survey has taught of it. Each is worked out when it is first needed."""

    def __init__(self, site: Site, tuning: Tuning | None = None) -> None:
        self.site = self._posed = site
        self._codes = tuning.codes(site) if tuning else np.zeros((len(site.anchors), CODE))
        #: (anchor,): the surfaces around each.
        self.around = self._enclosures()
        for anchor, clearance_m in tuning.clearances_m(site).items() if tuning else ():
            self.around.clearance_m[anchor] = clearance_m
        self._encoders: dict[int, dict[str, np.ndarray]] = {}

    def with_poses(self, posed: Site) -> Self:
        """Return tables whose combination has the anchors' poses of another site. The encoder's stay as they are."""
        combination, other = self.combination, copy(self)
        other._posed = posed
        other.combination = combination | {"anchors": other._anchors()}
        return other

    def encoder(self, anchor: int) -> dict[str, np.ndarray]:
        """Return the encoder's inputs that are the same for all of an anchor's packets."""
        if anchor not in self._encoders:
            elements_m, outlook = self.site.elements_m[anchor], self._outlook(anchor)
            hanging = mounting(self.site, anchor, self.around[anchor], self._codes[anchor])
            sources = *hanging, elements_m, outlook.rotation, outlook.box_m, *vars(outlook.around).values()
            key = b"".join(source.tobytes() for source in sources)
            with _tabulating:
                if (tables := _in_use.get(key)) is None:
                    tables = _EncoderTables(beam_tables(elements_m, outlook)._asdict() | hanging._asdict())
                self._encoders[anchor] = _in_use[key] = tables
        return self._encoders[anchor]

    @cached_property
    def combination(self) -> dict[str, np.ndarray]:
        """The combination's inputs that are the same for all fixes."""
        sets = np.arange(PLACES if len(self.site.building.levels_m) > 1 else SAME_FLOOR_PLACES, dtype=np.int64)
        return {"anchors": self._anchors(), "losses_db": self._losses_db(), "lines": self.plans.lines, "sets": sets}

    @cached_property
    def plans(self) -> Plans:
        """The lines of the outlines and walls."""
        return plans(self.site, self.around.heading[0], origin_m(self.site))

    def _enclosures(self) -> Enclosure:
        return anchor_enclosures(self.site)

    def _outlook(self, anchor: int) -> Outlook:
        return Outlook.of(self.site, anchor, self.around[anchor])

    def _anchors(self) -> np.ndarray:
        return self._anchor_table(COLUMNS, plan_columns(self.plans))

    def _anchor_table(self, widths: dict[str, int], of_site: dict[str, ArrayLike]) -> np.ndarray:
        """Return (anchor, column), with some of the columns that are an anchor's own or the same for all."""
        table = np.zeros((len(self.site.anchors), sum(widths.values())), np.float32)
        for anchor in np.flatnonzero(self.site.element_counts).tolist():
            columns = anchor_columns(self._posed, anchor, self.around[anchor], self._codes[anchor]) | of_site
            table[anchor] = np.concatenate([columns[name] for name in widths], axis=None)
        return table

    def _losses_db(self) -> np.ndarray:
        walls = wall_losses(self.site, self.around.heading)
        return walls.tables_db if walls else np.zeros(LAYERS * SQUARES**2, np.float32)
