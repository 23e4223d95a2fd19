"""The one interface of every engine, and that of the engines which run a bundle."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from crossfix.locating.fixes import Estimates
from crossfix.locating.submodel import Submodel, encoder_inputs
from crossfix.radio.learned import Correction, Learned
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.bundles.manifests import BundleLayout
from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel


@dataclass(frozen=True)
class LikelihoodMap:
    """Where one fix's tag may be, seen from above."""

    min_m: tuple[float, float]  # the corner (x, y) of the first cell
    cell_m: float
    probability: np.ndarray  # (y, x), summing to 1


@dataclass(frozen=True)
class Latents(Columns):
    """The latents that some fixes have, in order of fix and tuple. A tuple that gave none has no row."""

    fix: np.ndarray  # (row,)
    index: np.ndarray  # (row,): the tuple's
    heard: np.ndarray  # bool (row, member), as wide as the largest tuple
    values: np.ndarray  # float32 (row, feature)


class Engine(ABC):
    """Turns calibrated reports into positions. A fix's answer does not depend on the rest of its batch."""

    #: What users call it.
    name: str
    #: The site whose calibration is applied to the engine's reports.
    site: Site
    #: False for a model that was trained on one site as it was, and has made up for that site's errors by itself.
    takes_corrections = True

    @abstractmethod
    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Estimate every fix of a batch, in bounded working memory.

        `up` (anchor,) marks the anchors that were running; None means all. One that is up and did not hear a packet
        is evidence too.
        """

    def under(self, error_model: ErrorModel) -> Self:
        """Return the engine with other errors of ranges and angles than the site file's, if it takes those."""
        return self

    def posed(self, learned: Learned) -> "Engine":
        """Return the engine for the anchors' poses as they were learned. Its `site` has those.

        The last answer is kept, so another thread can work it out before it is needed.
        """
        if not self.takes_corrections or not any(each.changes_pose for each in learned.corrections.values()):
            return self
        last = _last_posed.get(self)
        if last is None or last[0] != learned.corrections:
            site = learned.posed(self.site).in_building_of(self.site)
            last = _last_posed[self] = learned.corrections, self._with_poses(site)
        return last[1]

    def _with_poses(self, site: Site) -> "Engine":
        return type(self)(site)  # type: ignore[call-arg]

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


_last_posed: WeakKeyDictionary[Engine, tuple[dict[str, Correction], Engine]] = WeakKeyDictionary()


class NeuralEngine(Engine):
    """The three stages of a bundle of any format, which the anchors, the server and the offline commands all run.

    An anchor `embed`s its rows of a packet, a tuple's host `fuse`s its members' embeddings into a latent, and the
    server `combine`s the latents. A process opens only the files that it runs.
    """

    name = "neural"
    #: Whether it weighs the angles, ranges and levels of other receivers too.
    takes_others = False

    def __init__(self, site: Site, bundle: Bundle, layout: BundleLayout) -> None:
        """`site` is as the bundle's manifest reads it."""
        self.site, self.bundle, self.layout = site, bundle, layout
        #: (tuple, member): anchor indices, padded with zeros.
        self.members = np.zeros((len(self.layout.tuples), max(len(spec.members) for spec in self.layout.tuples)), int)
        for index, spec in enumerate(self.layout.tuples):
            self.members[index, : len(spec.members)] = spec.members
        self._open: dict[str, Submodel] = {}

    @property
    def bundle_id(self) -> str:
        """The digest of the bundle."""
        return self.bundle.manifest.id

    @property
    def distributed(self) -> "NeuralEngine | None":
        """This engine, unless its model runs on the server alone."""
        return self if self.layout.distributed else None

    def submodel(self, file: str) -> Submodel:
        """Return a file's session."""
        if file not in self._open:
            fixes_per_run = self.layout.fixes_per_run if file == self.layout.combination else None
            self._open[file] = Submodel(self.bundle.models[file], fixes_per_run)
        return self._open[file]

    def prepare_anchor(self, anchor: int) -> None:
        """Open all that an anchor runs, which keeps that delay away from its first packet."""
        hosted = [spec.file for spec in self.layout.tuples if spec.host == anchor]
        for file in filter(None, [self.layout.encoders[anchor], *hosted]):
            self.submodel(file)

    def prepare_server(self) -> None:
        """Open all that the server runs, which keeps that delay away from its first fix."""
        self.submodel(self.layout.combination)

    def part(self, index: int) -> int:
        """Return the number that a tuple's latents carry. The server takes no others from its host."""
        return index

    def embedding_size(self, index: int) -> int:
        """The number of features that a tuple takes from each member."""
        return self.submodel(self.layout.tuples[index].file).inputs["embeddings"][2]

    @property
    def latent_size(self) -> int:
        """The number of features that the combination takes from each tuple."""
        return self.submodel(self.layout.combination).inputs["latents"][2]

    def usable(self, anchor: int, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows that an anchor's encoder can use."""
        file = self.layout.encoders[anchor]
        if file is None:
            return np.zeros(len(reports), bool)
        if "iq" not in self.submodel(file).inputs:
            return reports.has_range_or_azimuth
        return reports.usable_iq(self.layout.channels)

    def left_to_others(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows that the model cannot use, and that `locate` weighs with its fixes."""
        return np.zeros(len(reports), bool)

    def embed(self, anchor: int, joined: Joined) -> np.ndarray:
        """Turn one anchor's usable rows into embeddings (fix, feature)."""
        file = self.layout.encoders[anchor]
        assert file is not None
        return self.submodel(file)(encoder_inputs(joined, self.site.element_counts[anchor]))["embedding"]

    def fuse(self, index: int, embeddings: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """Turn a tuple's embeddings (fix, member, feature) and mask (fix, member) into latents (fix, feature)."""
        inputs = {"embeddings": embeddings, "heard": heard.astype(np.float32)}
        return self.submodel(self.layout.tuples[index].file)(inputs)["latent"]

    @abstractmethod
    def combine(self, latents: Latents, fixes: int, up: np.ndarray | None = None) -> Estimates:
        """Turn the latents of some fixes into positions. `up` is as in `locate`."""
