"""The one way in which a running program changes a site file.

The file stays the truth: nothing is held in memory, so a hand edit counts at once. Running processes follow a save as
they follow any other change of the file.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
from filelock import FileLock, Timeout

from crossfix.files.edited_site import edited
from crossfix.files.toml_rewrite import Values, fingerprint
from crossfix.fusion_server.editing.identities import origins_by_uid, with_uids, without_uids
from crossfix.fusion_server.editing.revisions import Revisions
from crossfix.locating.zone_map import ZoneMap
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import staged, write_files
from crossfix.shared.site import Site
from crossfix.shared.site.file import parse_values, read_contents, site_of

#: How long a save waits for another one, whose check may have to open a model.
LOCK_WAIT_S = 60.0
_NEW_FILE = b'# A Crossfix site. `crossfix setup` edits it, and keeps any comments that you add.\nname = ""\n'


class ConflictError(InputError):
    """The site file is no longer what the change was based on."""


@dataclass(frozen=True)
class Saved:
    """What a site file holds."""

    #: Its keys as written, with no defaults filled in. Empty if there is no file yet.
    values: Values

    @property
    def version(self) -> str:
        """What a save must name as its base. Comments do not count, since a save keeps whichever it finds."""
        return hashlib.sha256(fingerprint(self.values)).hexdigest()[:16]


def check_site(site: Site, site_file: Path) -> None:
    """Refuse what the keys alone do not show to be wrong: a missing plan, or a zone whose outline crosses itself."""
    for floor, plan in site.plans.items():
        if not (site.folder / plan.image).is_file():
            key = "floor_plan.image" if plan is site.floor_plan else f"floor {floor!r}: plan.image"
            raise InputError(f"{site_file}: {key}: there is no file {site.folder / plan.image}")
    ZoneMap(site)


class SiteStore:
    """Saves a site file: checked, whole or not at all, with its comments, and with a revision to go back to.

    `check` raises `InputError` for a site that the running server would refuse. Any thread or process may save.
    """

    def __init__(self, site_file: Path, check: Callable[[Site], object] = lambda site: None) -> None:
        self.site_file, self._check = site_file, check
        self.revisions = Revisions(site_file)
        #: The values of the last save with their uids, as JSON.
        self._uids_file = self.revisions.folder / "uids"

    def read(self) -> Saved:
        """Return the file as it now is. It need not be a valid site."""
        return Saved(parse_values(self._contents(), self.site_file))

    def with_uids(self, values: Values) -> Values:
        """Give the entries that have no uid the ones that they had at the last save."""
        with suppress(OSError, orjson.JSONDecodeError):
            return with_uids(values, orjson.loads(self._uids_file.read_bytes()))
        return with_uids(values, {})

    def present_digest(self) -> str:
        """Return what `Revision.contents` is for the file as it now is."""
        return hashlib.sha256(self._contents()).hexdigest()

    def site_of(self, values: Values) -> Site:
        """Check some keys, and return their site."""
        return site_of(values, self.site_file)

    def checked(self, values: Values) -> Site:
        """As `site_of`, but also check the plans and the zones' outlines. Nothing is written."""
        site = self.site_of(values)
        check_site(site, self.site_file)
        return site

    def save(self, values: Values, base: str, note: str) -> Saved:
        """Give the file new values, with or without uids, unless it has changed since it had the version `base`."""
        with self._locked() as found:
            self._refuse_stale(found, base)
            return self._write_values(found, values, note)

    def update(self, change: Callable[[Values], object], note: str) -> Saved:
        """Let `change` alter the file's present values in place, and save them."""
        with self._locked() as found:
            values = parse_values(found, self.site_file)
            change(values)
            return self._write_values(found, values, note)

    def restore(self, number: int, base: str | None = None) -> Saved:
        """Bring back a revision, comments and plans included, as a new revision."""
        with self._locked() as found:
            if base is not None:
                self._refuse_stale(found, base)
            contents, files = self.revisions.get(number)
            values = parse_values(contents, self.site_file)
            site = self.site_of(values)
            self._keep_found(found)
            present = self._files(site)
            named = (name for name in files if name in site.file_names and self.is_own(name))
            with self._putting({site.folder / name: files[name] for name in named if files[name] != present.get(name)}):
                return self._write(found, contents, values, f"Restored revision {number}")

    def _write_values(self, found: bytes, given: Values, note: str) -> Saved:
        values = without_uids(given)
        site, before = self.site_of(values), self._site(found)
        for name in set(site.file_names) - set(before.file_names if before else ()):
            if not self.is_own(name):
                raise InputError(f"{self.site_file}: {name} lies outside the site file's folder")
        if _holds_none(values):
            raise InputError(f"{self.site_file}: TOML has no null: leave out a key that has no value")
        origins = origins_by_uid(self.with_uids(parse_values(found, self.site_file)), given)
        contents = edited(found or _NEW_FILE, values, self.site_file, origins)
        self._keep_found(found)
        return self._write(found, contents, given, note)

    def _write(self, found: bytes, contents: bytes, given: Values, note: str) -> Saved:
        """Replacing the site file is the last step that can refuse, so a refusal has changed nothing."""
        values = parse_values(contents, self.site_file)
        site = self.checked(values)
        self._check(site)
        uids = orjson.dumps(self.with_uids(given))
        with self.revisions.adding(contents, self._files(site), site.revision, note), staged(self.site_file) as partial:
            partial.write_bytes(contents)
            if self._contents() != found:  # A text editor takes no lock, and the check may have taken seconds.
                raise ConflictError(f"{self.site_file} was changed by someone else during the save; try again")
        with suppress(InputError):  # Without them, this save's entries are known again as a hand edit's are.
            write_files({self._uids_file: uids})
        return Saved(values)

    def _keep_found(self, found: bytes) -> None:
        """Make a revision of the file as it is, so that what was written by hand can be restored too."""
        if found:
            site = self._site(found)
            files, revision = (self._files(site), site.revision) if site else ({}, None)
            with self.revisions.adding(found, files, revision, "As found on disk"):
                pass

    def _refuse_stale(self, found: bytes, base: str) -> None:
        if Saved(parse_values(found, self.site_file)).version != base:
            raise ConflictError(f"{self.site_file} has been changed by someone else since you opened it")

    def _site(self, contents: bytes) -> Site | None:
        with suppress(InputError):
            return self.site_of(parse_values(contents, self.site_file))
        return None

    def _contents(self) -> bytes:
        return read_contents(self.site_file) if self.site_file.exists() else b""

    def _files(self, site: Site) -> dict[str, bytes]:
        """Read the files that a site names. Those outside its folder may be shared with others, and are left alone."""
        paths = {name: site.folder / name for name in site.file_names if self.is_own(name)}
        return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}

    @contextmanager
    def _putting(self, files: Mapping[Path, bytes]) -> Iterator[None]:
        """Write files, and take them back if the block fails. That needs no room on the disk, which may be full."""
        with tempfile.TemporaryDirectory(dir=self.revisions.folder) as folder:
            copies = {path: shutil.copy2(path, Path(folder, str(n))) for n, path in enumerate(files) if path.exists()}
            try:
                write_files(dict(files.items()))
                yield
            except BaseException:
                for path in files:
                    if path in copies:
                        shutil.move(copies[path], path.resolve())
                    else:
                        path.unlink(missing_ok=True)
                raise

    def is_own(self, name: str) -> bool:
        """Whether a file's name leads into the site file's folder or below it."""
        folder = self.site_file.parent
        return "\0" not in name and Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder))

    @contextmanager
    def _locked(self) -> Iterator[bytes]:
        """Keep other saves out, and give the file's contents."""
        try:
            self.revisions.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.revisions.folder / "lock", LOCK_WAIT_S):
                yield self._contents()
        except Timeout as error:
            raise ConflictError(f"another save of {self.site_file} is still under way; try again") from error
        except OSError as error:
            raise InputError(f"cannot save {self.site_file}: {error.filename}: {error.strerror}") from error


def _holds_none(value: object) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_none, parts))
