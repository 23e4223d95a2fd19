"""The one interface of every engine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from crossfix.locating.fixes import Estimates
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

if TYPE_CHECKING:
    from crossfix.locating.engines.neural import NeuralEngine


@dataclass(frozen=True)
class LikelihoodMap:
    """Where one fix's tag may be, seen from above."""

    min_m: tuple[float, float]  # the corner (x, y) of the first cell
    cell_m: float
    probability: np.ndarray  # (y, x), summing to 1


class Engine(ABC):
    """Turns calibrated reports into positions. A fix's answer does not depend on the rest of its batch."""

    #: What users call it.
    name: str
    #: The site whose calibration is applied to the engine's reports.
    site: Site

    @abstractmethod
    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Estimate every fix of a batch, in bounded working memory.

        `up` (anchor,) marks the anchors that were running; None means all. One that is up and did not hear a packet
        is evidence too.
        """

    @property
    def needs(self) -> str | None:
        """What a fix must hold, in words. None for an engine that takes any measurement."""
        return None

    @property
    def bundle_id(self) -> str | None:
        """The id of its trained model, if it has one."""
        return None

    @property
    def distributed(self) -> "NeuralEngine | None":
        """Its stages, if the anchors run the first ones. None if the anchors only pass on what they measure."""
        return None

    def likelihood_map(self, joined: Joined, max_cells: int = 10_000) -> LikelihoodMap | None:
        """Return the map of a batch of one fix, if the engine makes maps."""
        return None
