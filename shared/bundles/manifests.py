"""The contents of a bundle's manifest.json, in each format.

In format 1 the ONNX files hold one site's geometry. In formats 2 and 3 they take the geometry as inputs, and serve any.
"""

import hashlib
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from crossfix.shared.bundles.tuning import Tuning
from crossfix.shared.site import Area, Site
from crossfix.shared.site.schema import Point3, Section

#: The files of formats 2 and 3.
ENCODER, TUPLE, COMBINATION = "encoder.onnx", "tuple.onnx", "combination.onnx"
#: How far (x, y, z) the space of the tags may outgrow the one that a bundle of format 1 was trained for. Such a model
#: knows of no place beyond it, so this is only as much as its usual radius covers.
AREA_SLACK_M = (0.15, 0.15, 0.1)
MAX_MEMBERS = 64

FileName = Annotated[str, Field(pattern=r"^[\w-]+\.onnx$")]


class TupleSpec(Section):
    """One submodel that fuses several anchors' embeddings. Anchors are given by their index in the site."""

    host: int = Field(ge=0)
    members: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    file: FileName


class BundleLayout(Section):
    """Which file does what."""

    architecture: str
    #: Whether the anchors run the encoders and tuples. If not, they publish measurements and the server runs it all.
    distributed: bool
    #: By anchor; None for an anchor that the model does not use.
    encoders: tuple[FileName | None, ...]
    tuples: tuple[TupleSpec, ...] = Field(min_length=1)
    combination: FileName
    #: The model's positions are relative to this point, which keeps them precise in float32.
    origin_m: Point3
    #: The only channels that the model can use; empty if it takes any.
    channels: tuple[int, ...] = ()
    #: A fix needs this many anchors.
    min_anchors: int = Field(default=2, ge=2)
    #: Whether a position outside the site's area is moved to its edge.
    keep_inside: bool = False
    #: The most fixes to run at once, for a model whose working set is large.
    fixes_per_run: int | None = Field(default=None, ge=1)

    @property
    def files(self) -> list[str]:
        """Every ONNX file, once."""
        return sorted({*filter(None, self.encoders), *(spec.file for spec in self.tuples), self.combination})


class Manifest(Section):
    """What every format says."""

    format_version: int
    #: A digest of the settings and the files. It travels with every embedding and latent.
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    validation: dict[str, Any]

    @property
    @abstractmethod
    def model_name(self) -> str:
        """The architecture."""

    @property
    @abstractmethod
    def distributed(self) -> bool:
        """Whether the anchors run its first stages."""

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """Every ONNX file, once."""

    @property
    @abstractmethod
    def _settings(self) -> Section:
        """All beside the files that decides its positions."""

    @abstractmethod
    def reading_of(self, site: Site) -> Site:
        """Return a site with the calibration by which the model must read its reports."""

    @abstractmethod
    def misfit(self, site: Site) -> str | None:
        """Say why the model must not run in a site, if it must not."""

    def digest(self, models: dict[str, bytes]) -> str:
        """Return the id that goes with some files."""
        digest = hashlib.sha256(self._settings.model_dump_json(exclude_defaults=True).encode())
        for name in self.files:
            digest.update(models[name])
        return digest.hexdigest()[:16]


class SiteBoundManifest(Manifest):
    """Format 1."""

    format_version: Literal[1] = 1
    layout: BundleLayout
    geometry: dict[str, dict[str, Any]]
    area: Area

    @property
    def model_name(self) -> str:
        """See `Manifest`."""
        return self.layout.architecture

    @property
    def distributed(self) -> bool:
        """See `Manifest`."""
        return self.layout.distributed

    @property
    def files(self) -> list[str]:
        """See `Manifest`."""
        return self.layout.files

    @property
    def _settings(self) -> Section:
        return self.layout

    def reading_of(self, site: Site) -> Site:
        """Return the site as the model must read it: without the boards' profiles, if it learned from the raw boards.

        Bundles of release 0.1.0 did, and make up for the distortion by themselves.
        """
        plain = site.without_profiles()
        return plain if plain is not site and plain.geometry == self.geometry else site

    def misfit(self, site: Site) -> str | None:
        """See `Manifest`."""
        site = self.reading_of(site)
        if extra := sorted(site.geometry.keys() - self.geometry.keys()):
            return f"it was trained without anchor {extra[0]!r}"
        for anchor_id, trained in self.geometry.items():
            if (present := site.geometry.get(anchor_id)) is None:
                return f"it was trained with anchor {anchor_id!r}, which the site lacks"
            if changed := [key for key in present | trained if present.get(key) != trained.get(key)]:
                return f"anchor {anchor_id!r} has another {' and '.join(changed)} than it was trained for"
        growth_m = (site.area.tag_box_m - self.area.tag_box_m) * [[-1], [1]]
        if np.any(growth_m > AREA_SLACK_M):
            low_m, high_m = self.area.tag_box_m.tolist()
            return (
                f"it was trained for tags between {low_m} and {high_m} m, and the site's area or tag heights go beyond"
            )
        return None


class PortableManifest(Manifest):
    """Format 3, and format 2, whose files take other tables."""

    format_version: Literal[2, 3] = 3
    architecture: Literal["tuples"] = "tuples"
    #: None for a model that has seen no survey.
    tuning: Tuning | None

    @property
    def model_name(self) -> str:
        """See `Manifest`."""
        return self.architecture

    @property
    def distributed(self) -> bool:
        """See `Manifest`."""
        return True

    @property
    def files(self) -> list[str]:
        """See `Manifest`."""
        return [ENCODER, TUPLE, COMBINATION]

    @property
    def _settings(self) -> Section:
        return self.tuning or Section()

    def reading_of(self, site: Site) -> Site:
        """Return the site with the calibration that the model's survey gave."""
        return self.tuning.calibrated(site) if self.tuning else site

    def misfit(self, site: Site) -> str | None:
        """See `Manifest`."""
        if self.tuning and not self.tuning.unmoved(self.reading_of(site)).any():
            return "none of the anchors that it was tuned on is still in its place"
        return None


MANIFESTS: dict[int, type[Manifest]] = {1: SiteBoundManifest, 2: PortableManifest, 3: PortableManifest}
