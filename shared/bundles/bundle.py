"""A bundle: a folder of ONNX files and the manifest that ties them to a site."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.site import Area, Site
from crossfix.shared.site.schema import Point3, Section, explain

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
#: How far (x, y, z) the space of the tags may outgrow the one that a bundle was trained for.
AREA_SLACK_M = (1.0, 1.0, 0.1)
MAX_MEMBERS = 64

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
    min_anchors: int = Field(2, ge=2)
    #: Whether a position outside the site's area is moved to its edge.
    keep_inside: bool = False
    #: Whether the combination takes only the tuples that a fix has, so that its cost does not grow with the site.
    present_only: bool = False
    #: The most fixes to run at once, for a model whose working set is large.
    fixes_per_run: int | None = Field(None, ge=1)

    @property
    def files(self) -> list[str]:
        """Every ONNX file, once."""
        return sorted({*filter(None, self.encoders), *(spec.file for spec in self.tuples), self.combination})


class Manifest(Section):
    """The contents of manifest.json."""

    format_version: int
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


@dataclass(frozen=True)
class Bundle:
    """A manifest and the bytes of its files, by name."""

    manifest: Manifest
    models: dict[str, bytes]

    @staticmethod
    def assemble(site: Site, layout: BundleLayout, models: dict[str, bytes], validation: dict[str, Any]) -> "Bundle":
        """Make the bundle of freshly exported models."""
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            id=_digest(layout, models),
            layout=layout,
            geometry=site.geometry,
            area=site.area,
            validation=validation,
        )
        return Bundle(manifest, models)

    @property
    def files(self) -> dict[str, bytes]:
        """The contents of the bundle's folder, by name. The manifest comes last."""
        return self.models | {MANIFEST: (self.manifest.model_dump_json(indent=1) + "\n").encode()}


def load_bundle(folder: str | Path, site: Site) -> Bundle:
    """Read a bundle, and refuse one that is damaged or was trained for another site."""
    path = Path(folder) / MANIFEST
    try:
        table = orjson.loads(path.read_bytes())
        version = table.get("format_version") if isinstance(table, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(f"{path}: bundle format {version} is unknown; this release reads format {FORMAT_VERSION}")
        manifest = Manifest.model_validate(table)
        models = {name: (path.parent / name).read_bytes() for name in manifest.layout.files}
    except OSError as error:
        raise InputError(f"{folder} is not a whole bundle: {error.filename}: {error.strerror}") from error
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}: not JSON: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    if _digest(manifest.layout, models) != manifest.id:
        raise InputError(f"{folder}: the ONNX files are not those of the manifest; copy or export the bundle again")
    if misfit := _misfit(manifest, manifest.reading_of(site)):
        raise InputError(f"bundle {folder} does not fit site {site.name!r}: {misfit}. Train one for this site file.")
    return Bundle(manifest, models)


def _digest(layout: BundleLayout, models: dict[str, bytes]) -> str:
    digest = hashlib.sha256(layout.model_dump_json(exclude_defaults=True).encode())
    for name in layout.files:
        digest.update(models[name])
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
