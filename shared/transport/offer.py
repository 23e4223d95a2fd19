"""What the server ships to the anchors, and how it is packed. docs/reference/mqtt.md gives the topics.

An *offer* is a small retained message that describes one revision of the site as *packages* of files: the site, and
the model if the anchors run one. A package's files are laid end to end and cut into *parts*. The offer holds the
SHA-256 of every part, so an anchor fetches only the packages that it lacks, and can tell a damaged or outdated
part from the right one. A part travels as several *pieces*, each a retained message of its own.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.site.schema import explain
from crossfix.shared.transport.status import Digest

#: The offers that anchors keep on their disks hold digests of parts of this size, so it cannot change.
PART_BYTES = 512 << 10
#: Some brokers take no packet of over 128 kB.
PIECE_BYTES = 64 << 10
MAX_SITE_BYTES, MAX_MODEL_BYTES = 8 << 20, 128 << 20
#: The largest site has 4,096 anchors, and a bundle may have an encoder and a tuple for each.
MAX_FILES = 10_000
MAX_OFFER_BYTES = 1 << 20
SITE_FILE = "site.json"

#: The keys of a site file that anchors get. A key that is not listed, such as `tags` or `zones`, stays on the server.
_SHIPPED_KEYS = {
    "name": True,
    "area": True,
    "arrays": True,
    "anchors": True,
    "floors": {"__all__": {"name", "level_m", "material", "loss_db", "outline_m"}},
    "walls": True,
    "stairs": True,
    "materials": True,
    "furniture": True,
    "joining": True,
    "error_model": True,
}

Files = Mapping[str, bytes]
PackageKind = Literal["site", "model"]
#: With no separator and no leading dot, a name cannot lead out of the folder that its file is written to.
_FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}\.[a-z]{1,8}$")]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True)

    @property
    def id(self) -> str:
        """Sixteen hex digits that change when anything in it does."""
        return sha256(self.model_dump_json().encode())[:16]


class Package(_Message):
    """The description of some files."""

    #: The size of each file in bytes, by name, in the order in which they are laid end to end.
    files: dict[_FileName, Annotated[int, Field(ge=0)]] = Field(min_length=1, max_length=MAX_FILES)
    #: The SHA-256 of each part.
    parts: tuple[Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.parts) != -(-self.size // PART_BYTES):
            raise ValueError(f"{self.size} bytes do not make {len(self.parts)} parts")
        return self

    @property
    def size(self) -> int:
        """The bytes of all files."""
        return sum(self.files.values())

    @staticmethod
    def of(files: Files) -> "Package":
        """Describe some files."""
        sizes = {name: len(files[name]) for name in sorted(files)}
        return Package(files=sizes, parts=tuple(map(sha256, _cut(files, PART_BYTES))))

    def pieces(self, part: int | None = None) -> range:
        """Return the numbers of all its pieces, or of those of one part."""
        numbers, each = range(-(-self.size // PIECE_BYTES)), PART_BYTES // PIECE_BYTES
        return numbers if part is None else numbers[part * each : (part + 1) * each]

    def unpack(self, parts: list[bytes]) -> Files:
        """Cut the parts into files again."""
        whole, ends = b"".join(parts), accumulate(self.files.values())
        return {name: whole[end - size : end] for (name, size), end in zip(self.files.items(), ends, strict=True)}


class Offer(_Message):
    """The retained payload of `rollout`."""

    version: Literal[1] = 1
    #: `Site.revision` of the server's whole site file.
    revision: Digest
    #: The id of the bundle whose latents the server will take; None if it takes measurements.
    bundle: Digest | None = None
    packages: dict[PackageKind, Package]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "site" not in self.packages or list(self.packages["site"].files) != [SITE_FILE]:
            raise ValueError(f"it must have a site, as the one file {SITE_FILE}")
        for kind, package in self.packages.items():
            if package.size > (limit := MAX_SITE_BYTES if kind == "site" else MAX_MODEL_BYTES):
                raise ValueError(f"the {kind} has {package.size / 2**20:.0f} MB, and anchors take {limit >> 20} MB")
        return self

    @staticmethod
    def parse(payload: bytes) -> "Offer":
        """Read a payload."""
        if len(payload) > MAX_OFFER_BYTES:
            raise InputError(f"the server's offer has over {MAX_OFFER_BYTES} bytes")
        try:
            return Offer.model_validate_json(payload)
        except ValidationError as error:
            raise InputError(f"the server's offer cannot be read: {explain(error)}") from error


class ShippedSite(Site):
    """The anchors' share of a site. It goes by the revision of the whole."""

    _revision: str = PrivateAttr()

    @property
    def revision(self) -> str:
        """That of the server's site file."""
        return self._revision

    @staticmethod
    def parse(contents: bytes, revision: str) -> "ShippedSite":
        """Read the file of a site's package."""
        try:
            site = ShippedSite.model_validate_json(contents)
        except ValidationError as error:
            raise InputError(
                f"the server's site cannot be read; is the anchor's release older? {explain(error)}"
            ) from error
        site._revision = revision
        return site


def make_offer(site: Site, bundle: Bundle | None) -> tuple[Offer, dict[str, Files]]:
    """Return the offer of a site and of the bundle that its anchors are to run, and each package's files."""
    files: dict[str, Files] = {
        "site": {SITE_FILE: site.model_dump_json(include=_SHIPPED_KEYS, exclude_unset=True).encode()}  # type: ignore[arg-type]
    }
    if bundle:
        files["model"] = shipped_files(bundle)
    bundle_id = bundle.manifest.id if bundle else None
    try:
        packages = {kind: Package.of(each) for kind, each in files.items()}
        return Offer.model_validate({"revision": site.revision, "bundle": bundle_id, "packages": packages}), files
    except ValidationError as error:
        raise InputError(f"this revision cannot be shipped to the anchors: {explain(error)}") from error


def shipped_files(bundle: Bundle) -> Files:
    """Return a bundle's files, without the record of its training."""
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"validation": {}})).files


def pieces_of(files: Files) -> list[bytes]:
    """Return the payloads that carry some files."""
    return _cut(files, PIECE_BYTES)


def _cut(files: Files, size: int) -> list[bytes]:
    """Lay files end to end in order of name, and cut them up."""
    whole = b"".join(files[name] for name in sorted(files))
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def sha256(contents: bytes) -> str:
    """Return a digest in hex."""
    return hashlib.sha256(contents).hexdigest()
