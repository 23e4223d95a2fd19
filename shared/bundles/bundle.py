"""A bundle: a folder of ONNX files and their manifest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import ValidationError

from crossfix.shared.bundles.manifests import MANIFESTS, BundleLayout, Manifest, PortableManifest, SiteBoundManifest
from crossfix.shared.bundles.tuning import Tuning
from crossfix.shared.errors import InputError
from crossfix.shared.site import BUILTIN, Site
from crossfix.shared.site.schema import explain

#: The folder of the model that ships with Crossfix.
BUILTIN_FOLDER = Path(__file__).with_name("builtin")
MANIFEST = "manifest.json"
#: The model as torch holds it, which `train` keeps in the folder. Nothing that runs a bundle reads it.
CHECKPOINT = "checkpoint.pt"
_NO_ID = "0" * 16


@dataclass(frozen=True)
class Bundle:
    """A manifest and the bytes of its files, by name."""

    manifest: Manifest
    models: dict[str, bytes]

    @staticmethod
    def assemble(site: Site, layout: BundleLayout, models: dict[str, bytes], validation: dict[str, Any]) -> "Bundle":
        """Make a bundle of format 1 from freshly exported models."""
        manifest = SiteBoundManifest(
            id=_NO_ID, layout=layout, geometry=site.geometry, area=site.area, validation=validation
        )
        return Bundle(manifest.model_copy(update={"id": manifest.digest(models)}), models)

    @staticmethod
    def portable(
        models: dict[str, bytes], tuning: Tuning | None, validation: dict[str, Any], version: Literal[2, 3] = 3
    ) -> "Bundle":
        """Make a bundle of format 3 or 2 from freshly exported models."""
        manifest = PortableManifest(format_version=version, id=_NO_ID, tuning=tuning, validation=validation)
        return Bundle(manifest.model_copy(update={"id": manifest.digest(models)}), models)

    @property
    def files(self) -> dict[str, bytes]:
        """The contents of the bundle's folder, by name. The manifest comes last."""
        return self.models | {MANIFEST: (self.manifest.model_dump_json(indent=1) + "\n").encode()}


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest in a bundle's folder."""
    path = folder / MANIFEST
    try:
        table = orjson.loads(_read(path))
        version = table.get("format_version") if isinstance(table, dict) else None
        if not isinstance(version, int) or version not in MANIFESTS:
            raise InputError(f"{path}: bundle format {version} is unknown; this release reads formats 1 to 3")
        return MANIFESTS[version].model_validate(table)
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
