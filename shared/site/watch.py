"""Noticing that a site's files have changed, and preparing the new revision while the old one runs."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Self, TypeVar

from crossfix.shared.errors import InputError
from crossfix.shared.site.file import MAX_FILE_BYTES, load_site
from crossfix.shared.site.site import Site

log = logging.getLogger(__name__)

#: The files are looked at this often, and read once they have stayed the same for one look.
POLL_S = 0.25
#: A file that has only lost its end may still be being written, and must stay the same for this long.
SHORTENED_S = 3.0
MAX_REFUSAL_CHARACTERS = 1000

Model = TypeVar("Model")
#: By file: its inode, size and times of change, or None if it is missing.
_Stamps = dict[Path, tuple[int, ...] | None]


class SiteWatch(Generic[Model]):
    """Loads a site and its model. As a context, it loads them again in a thread of its own whenever they change.

    `prepare` does the slow work, such as opening an engine, and raises `InputError` to refuse a site. The site file,
    the files that it names, and those of its bundle are watched. `bundle` is a folder given in place of the site's.
    """

    def __init__(self, site_file: Path, bundle: Path | None, prepare: Callable[[Site], Model]) -> None:
        self.site_file, self.bundle, self._prepare = site_file, bundle, prepare
        #: Why the files as they now are were refused. None if they were taken.
        self.refusal: str | None = None
        self._ready: deque[tuple[Site, Model]] = deque(maxlen=1)
        self._named: list[Path] = []
        self._named_bundle: Path | None = None
        self._requested = self._closed = False
        self._tried = self._seen = self._stamps()
        self._seen_s = 0.0
        self._contents = self._read()
        self._site = self._load()
        #: The site and model with which to start.
        self.first = self._site, prepare(self._site)

    def take(self) -> tuple[Site, Model] | None:
        """Return the newest site and model, if they are newer than the first and have not been taken yet."""
        return self._ready.popleft() if self._ready else None

    def check(self, site: Site) -> Model:
        """Prepare a site's model, or raise `InputError` if the running process could not change to that site."""
        if reason := needs_restart(self._site, site):
            raise InputError(f"{self.site_file}: {reason}")
        return self._prepare(site)

    def request(self) -> None:
        """Have the files read at the next look, changed or not. A signal handler may call this."""
        self._requested = True

    def look(self, now_s: float) -> None:
        """Prepare a new revision if one is due. This may take seconds."""
        stamps = self._stamps()
        settled = stamps == self._seen
        if not settled:
            self._seen, self._seen_s = stamps, now_s
        if not self._requested and (not settled or stamps == self._tried):
            return
        contents = self._read()
        shortened = len(contents) < len(self._contents) and self._contents.startswith(contents)
        if shortened and not self._requested and now_s < self._seen_s + SHORTENED_S:
            return
        self._requested, self._tried = False, stamps
        try:
            site = self._load()
            if shortened and not contents.endswith(b"\n") and self._contents[len(contents)] not in b"\r\n":
                raise InputError(f"{self.site_file}: it is cut off within a line; if it is whole, end its last line")
            model = self.check(site)
        except Exception as error:  # Whatever is wrong with the new files, the service goes on.
            self.refusal = refusal_of(error)
            log.error("revision %s runs on, as the new files are refused: %s", self._site.revision, self.refusal)
            return
        if self._stamps() == self._tried:  # Otherwise they were read halfway through a change, and will be read again.
            self._site, self._contents, self.refusal = site, contents, None
            self._ready.append((site, model))

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="site watch", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True

    def _run(self) -> None:
        while not self._closed:
            self.look(time.monotonic())
            time.sleep(POLL_S)

    def _load(self) -> Site:
        """Read the site file, and from now on watch the files that it names, even if it is then refused."""
        site = load_site(self.site_file)
        self._named = [site.folder / name for name in site.file_names]
        self._named_bundle = site.model_path
        named = {path: self._tried.get(path) or _stamp(path) for path in self._paths()}
        self._tried = named | {self.site_file: self._tried[self.site_file]}
        return site

    def _read(self) -> bytes:
        with suppress(OSError), self.site_file.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES)
        return b""

    def _paths(self) -> list[Path]:
        bundle, bundled = self.bundle or self._named_bundle, []
        with suppress(OSError):
            bundled = [*bundle.glob("*.json"), *bundle.glob("*.onnx")] if bundle else []
        return [self.site_file, *self._named, *bundled]

    def _stamps(self) -> _Stamps:
        return {path: _stamp(path) for path in self._paths()}


def refusal_of(error: Exception) -> str:
    """Say why a revision is refused, in few enough words for a status message."""
    return (str(error) if isinstance(error, InputError) else repr(error))[:MAX_REFUSAL_CHARACTERS]


def needs_restart(old: Site, new: Site) -> str | None:
    """Say which change a running process cannot follow, if any."""
    for key, before, after in (
        ("name", old.name, new.name),
        ("[joining] partitions", old.joining.partitions, new.joining.partitions),
    ):
        if before != after:
            return f"{key} went from {before!r} to {after!r}, which changes the MQTT topics: restart every process"
    return None


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):  # The latter is for a name that no file can have.
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
