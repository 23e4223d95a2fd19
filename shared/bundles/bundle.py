"""A bundle: a folder of ONNX files and their manifest.

In format 1 the files hold one site's geometry. In format 2 they take the geometry as inputs, and serve any.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import orjson
from pydantic import Field, ValidationError

from crossfix.shared.bundles.tuning import Tuning
from crossfix.shared.errors import InputError
from crossfix.shared.site import BUILTIN, Area, Site
from crossfix.shared.site.schema import Point3, Section, explain

#: The folder of the model that ships with Crossfix.
BUILTIN_FOLDER = Path(__file__).with_name("builtin")
#: The files of format 2.
ENCODER, TUPLE, COMBINATION = "encoder.onnx", "tuple.onnx", "combination.onnx"
MANIFEST = "manifest.json"
#: The model as torch holds it, which `train` keeps in the folder. Nothing that runs a bundle reads it.
CHECKPOINT = "checkpoint.pt"
#: How far (x, y, z) the space of the tags may outgrow the one that a bundle of format 1 was trained for. Such a model
#: knows of no place beyond it, so this is only as much as its usual radius covers.
AREA_SLACK_M = (0.15, 0.15, 0.1)
MAX_MEMBERS = 64
_NO_ID = "0" * 16

FileName = Annotated[str, Field(pattern=r"^[\w-]+\.onnx$")]


class TupleSpec(Section):
    """One submodel that fuses several anchors' embeddings. Anchors are given by their index in the site."""

    host: int = Field(ge=0)
    members: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1, max_length=MAX_MEMBERS)
    file: FileName


class BundleLayout(Section):
    """Which file does what. `crossfix.locating.engines.neural` says what each takes and gives."""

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
    """The contents of manifest.json, in format 1."""

    format_version: Literal[1] = 1
    #: A digest of the layout and the files. It travels with every embedding and latent.
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    layout: BundleLayout
    geometry: dict[str, dict[str, Any]]
    area: Area
    validation: dict[str, Any]

    def reading_of(self, site: Site) -> Site:
        """Return the site as the model must read it: without the boards' profiles, if it learned from the raw boards.

        Bundles of release 0.1.0 did, and make up for the distortion by themselves.
        """
        plain = site.without_profiles()
        return plain if plain is not site and plain.geometry == self.geometry else site

    @property
    def architecture(self) -> str:
        """The model's name."""
        return self.layout.architecture

    @property
    def distributed(self) -> bool:
        """Whether the anchors run its first stages."""
        return self.layout.distributed

    @property
    def files(self) -> list[str]:
        """Every ONNX file, once."""
        return self.layout.files

    def digest(self, models: dict[str, bytes]) -> str:
        """Return the id that goes with some files."""
        return _digest(self.layout, [models[name] for name in self.files])

    def misfit(self, site: Site) -> str | None:
        """Say why the model must not run in a site, if it must not."""
        return _misfit(self, self.reading_of(site))


class PortableManifest(Section):
    """The contents of manifest.json, in format 2. It answers all that `Manifest` does."""

    format_version: Literal[2] = 2
    architecture: Literal["tuples"] = "tuples"
    #: A digest of the tuning and the files. It travels with every embedding and latent.
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    #: None for a model that has seen no survey.
    tuning: Tuning | None
    validation: dict[str, Any]

    distributed: ClassVar[bool] = True
    files: ClassVar[list[str]] = [ENCODER, TUPLE, COMBINATION]

    def reading_of(self, site: Site) -> Site:
        """Return the site as the model must read it: with the calibration that its survey gave."""
        return self.tuning.calibrated(site) if self.tuning else site

    def digest(self, models: dict[str, bytes]) -> str:
        """Return the id that goes with some files."""
        return _digest(self.tuning or Section(), [models[name] for name in self.files])

    def misfit(self, site: Site) -> str | None:
        """Say why the model must not run in a site, if it must not."""
        if self.tuning and not self.tuning.unmoved(self.reading_of(site)).any():
            return "none of the anchors that it was tuned on is still in its place"
        return None


_MANIFESTS: dict[int, type[Manifest | PortableManifest]] = {1: Manifest, 2: PortableManifest}


@dataclass(frozen=True)
class Bundle:
    """A manifest and the bytes of its files, by name."""

    manifest: Manifest | PortableManifest
    models: dict[str, bytes]

    @staticmethod
    def assemble(site: Site, layout: BundleLayout, models: dict[str, bytes], validation: dict[str, Any]) -> "Bundle":
        """Make a bundle of format 1 from freshly exported models."""
        manifest = Manifest(id=_NO_ID, layout=layout, geometry=site.geometry, area=site.area, validation=validation)
        return Bundle(manifest.model_copy(update={"id": manifest.digest(models)}), models)

    @staticmethod
    def portable(models: dict[str, bytes], tuning: Tuning | None, validation: dict[str, Any]) -> "Bundle":
        """Make a bundle of format 2 from freshly exported models."""
        manifest = PortableManifest(id=_NO_ID, tuning=tuning, validation=validation)
        return Bundle(manifest.model_copy(update={"id": manifest.digest(models)}), models)

    @property
    def files(self) -> dict[str, bytes]:
        """The contents of the bundle's folder, by name. The manifest comes last."""
        return self.models | {MANIFEST: (self.manifest.model_dump_json(indent=1) + "\n").encode()}


def read_manifest(folder: Path) -> Manifest | PortableManifest:
    """Read the manifest in a bundle's folder."""
    path = folder / MANIFEST
    try:
        table = orjson.loads(_read(path))
        version = table.get("format_version") if isinstance(table, dict) else None
        if not isinstance(version, int) or version not in _MANIFESTS:
            raise InputError(f"{path}: bundle format {version} is unknown; this release reads formats 1 and 2")
        return _MANIFESTS[version].model_validate(table)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}: not JSON: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error


def load_bundle(folder: str | Path, site: Site) -> Bundle:
    """Read a bundle or `BUILTIN`, and refuse one that is damaged or was trained for another site."""
    source = BUILTIN_FOLDER if Path(folder) == BUILTIN else Path(folder)
    manifest = read_manifest(source)
    models = {name: _read(source / name) for name in manifest.files}
    if manifest.digest(models) != manifest.id:
        raise InputError(f"{folder}: the ONNX files are not those of the manifest; copy or export the bundle again")
    if isinstance(manifest, PortableManifest) and not site.element_counts.any():
        raise InputError(
            f"model {folder} works on IQ, and no anchor of site {site.name!r} has an array. "
            "For angles or ranges, name no model: the likelihood engine takes them"
        )
    if misfit := manifest.misfit(site):
        raise InputError(
            f"bundle {folder} does not fit site {site.name!r}: {misfit}. Use the builtin model, or train one for this "
            "site file."
        )
    return Bundle(manifest, models)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path.parent} is not a whole bundle: {path}: {error.strerror}") from error


def _digest(settings: Section, models: list[bytes]) -> str:
    digest = hashlib.sha256(settings.model_dump_json(exclude_defaults=True).encode())
    for model in models:
        digest.update(model)
    return digest.hexdigest()[:16]


def _misfit(manifest: Manifest, site: Site) -> str | None:
    if extra := sorted(site.geometry.keys() - manifest.geometry.keys()):
        return f"it was trained without anchor {extra[0]!r}"
    for anchor_id, trained in manifest.geometry.items():
        if (present := site.geometry.get(anchor_id)) is None:
            return f"it was trained with anchor {anchor_id!r}, which the site lacks"
        if changed := [key for key in present | trained if present.get(key) != trained.get(key)]:
            return f"anchor {anchor_id!r} has another {' and '.join(changed)} than it was trained for"
    growth_m = (site.area.tag_box_m - manifest.area.tag_box_m) * [[-1], [1]]
    if np.any(growth_m > AREA_SLACK_M):
        low_m, high_m = manifest.area.tag_box_m.tolist()
        return f"it was trained for tags between {low_m} and {high_m} m, and the site's area or tag heights go beyond"
    return None
