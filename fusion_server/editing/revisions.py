"""The earlier states of a site file, and of the plans, prior and level map that it named.

They lie beside the site file, in `<its name>.revisions/`. Each has a small JSON record. Contents are stored in
`contents/` under their SHA-256, so a plan that a hundred revisions share is stored once.
"""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from crossfix.fusion_server.editing.changes import changes_between
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Target, write_files
from crossfix.shared.site.file import parse_values

log = logging.getLogger(__name__)

MAX_REVISIONS = 500


class Revision(BaseModel):
    """One state of a site file."""

    #: Counts up from 1.
    number: int
    time_s: float
    note: str
    #: How it differs from the one before.
    changes: str = ""
    #: What running processes call it (`Site.revision`). None if the file was not valid.
    revision: str | None
    #: The SHA-256 of the site file, and by name those of the files that it names.
    contents: str
    files: dict[str, str]


class Revisions:
    """The folder of one site file's revisions. The caller keeps other writers out."""

    def __init__(self, site_file: Path) -> None:
        self._site_file = site_file
        self.folder = site_file.with_name(f"{site_file.name}.revisions")

    def all(self) -> list[Revision]:
        """Return the revisions, newest first."""
        revisions = []
        for path in self.folder.glob("*.json"):
            try:
                revisions.append(Revision.model_validate_json(path.read_bytes()))
            except (OSError, ValidationError):
                log.warning("%s is not the record of a revision, and is passed over", path)
        return sorted(revisions, key=lambda revision: -revision.number)

    def get(self, number: int) -> tuple[bytes, dict[str, bytes]]:
        """Return the site file of a revision, and its other files by name."""
        revision = next((each for each in self.all() if each.number == number), None)
        if revision is None:
            raise InputError(f"there is no revision {number} in {self.folder}")
        return self._load(revision.contents), {name: self._load(digest) for name, digest in revision.files.items()}

    @contextmanager
    def adding(self, contents: bytes, files: dict[str, bytes], revision: str | None, note: str) -> Iterator[None]:
        """Keep a state if the block succeeds, unless it is the newest one already.

        It takes its room on the disk before the block begins, but is listed only afterwards, so a process that is
        killed lists no state that the site never had. The oldest beyond `MAX_REVISIONS` then go.
        """
        earlier = self.all()
        record = Revision(
            number=earlier[0].number + 1 if earlier else 1,
            time_s=time.time(),
            note=note,
            revision=revision,
            contents=_digest(contents),
            files={name: _digest(each) for name, each in files.items()},
        )
        if earlier and (earlier[0].contents, earlier[0].files) == (record.contents, record.files):
            yield
            return
        with suppress(InputError, IndexError):  # The first has none before it, and a hand edit may be no TOML.
            states = (parse_values(each, self._site_file) for each in (self._load(earlier[0].contents), contents))
            record.changes = changes_between(*states) or (
                "Comments or layout" if record.files == earlier[0].files else "A plan, the prior or the level map"
            )
        stored = {self._stored(_digest(each)): each for each in (contents, *files.values())}
        missing: dict[Target, bytes] = {path: each for path, each in stored.items() if not path.exists()}
        pending = self.folder / "pending"
        write_files({**missing, pending: record.model_dump_json(indent=1).encode()})
        try:
            yield
        except BaseException:
            pending.unlink()
            self._drop([record], earlier)
            raise
        with suppress(OSError):  # The next save keeps the file as it finds it, and drops the oldest.
            pending.replace(self._record(record))
            self._drop(earlier[MAX_REVISIONS - 1 :], [record, *earlier[: MAX_REVISIONS - 1]])

    def _drop(self, dropped: list[Revision], kept: list[Revision]) -> None:
        needed = {digest for each in kept for digest in (each.contents, *each.files.values())}
        for revision in dropped:
            self._record(revision).unlink(missing_ok=True)
            for digest in {revision.contents, *revision.files.values()} - needed:
                self._stored(digest).unlink(missing_ok=True)

    def _load(self, digest: str) -> bytes:
        path = self._stored(digest)
        if not path.is_file() or _digest(contents := path.read_bytes()) != digest:
            raise InputError(f"this revision cannot be restored, as {path} is missing or damaged")
        return contents

    def _record(self, revision: Revision) -> Path:
        return self.folder / f"{revision.number:06d}.json"

    def _stored(self, digest: str) -> Path:
        return self.folder / "contents" / Path(digest).name


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
