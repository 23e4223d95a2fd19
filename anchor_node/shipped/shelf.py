"""The folder in which an anchor keeps what the server has shipped.

`kept.json` names the site and lists the last good offers, newest first. Each package has a folder, named by its id.
`kept.json` is replaced only once the packages are on the disk, so a power cut leaves the old state or the new one.
"""

import logging
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files
from crossfix.shared.transport.offer import Files, Offer, Package

log = logging.getLogger(__name__)

#: The one in use, and the one before: an undo then needs no download, and a damaged file has a fallback.
KEPT_OFFERS = 2


class _Kept(BaseModel):
    site_name: str | None = None
    offers: list[Offer] = []


class Shelf:
    """One process's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, folder / "kept.json"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(f"cannot keep the site in {folder}: {error.strerror}. Choose another --state") from error
        try:
            kept = _Kept.model_validate_json(self._index.read_bytes()) if self._index.exists() else _Kept()
        except (OSError, ValidationError):
            log.warning("%s is damaged, so the site is fetched again", self._index)
            kept = _Kept()
        self.site_name, self.offers = kept.site_name, kept.offers

    def folder_of(self, package: Package) -> Path:
        """Return where a package's files are, if they have been put there."""
        return self._folder / f"package-{package.id}"

    def get(self, package: Package) -> Files | None:
        """Return a package's files, if all are there and match their digests."""
        with suppress(OSError):
            files = {name: (self.folder_of(package) / name).read_bytes() for name in package.files}
            if Package.of(files) == package:
                return files
        return None

    def put(self, package: Package, files: Files) -> None:
        """Write a package's files. They are removed at the next `tidy`, unless their offer is kept."""
        write_files({self.folder_of(package) / name: files[name] for name in package.files})

    def keep(self, site_name: str, offer: Offer) -> None:
        """Note an offer as the last good one."""
        earlier = [each for each in self.offers if each != offer and site_name == self.site_name]
        if (offers := [offer, *earlier][:KEPT_OFFERS]) != self.offers:
            write_files({self._index: _Kept(site_name=site_name, offers=offers).model_dump_json().encode()})
        self.site_name, self.offers = site_name, offers

    def tidy(self, sparing: Offer | None) -> None:
        """Remove the packages that belong neither to a kept offer nor to the one to spare."""
        offers = filter(None, [*self.offers, sparing])
        needed = {self.folder_of(package) for offer in offers for package in offer.packages.values()}
        for folder in set(self._folder.glob("package-*")) - needed:
            if re.fullmatch(r"package-[0-9a-f]{16}", folder.name):
                shutil.rmtree(folder, ignore_errors=True)
