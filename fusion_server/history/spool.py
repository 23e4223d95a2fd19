"""Files for the rows that the database cannot take just now."""

import glob
import logging
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import orjson
from pydantic import TypeAdapter, ValidationError

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.changes import Changes
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files
from crossfix.shared.site import Site

log = logging.getLogger(__name__)

#: A long outage must not fill the disk. This many files hold about 2.5 million rows in 750 MB.
MAX_FILES = 100

_CHANGES = TypeAdapter(Changes)


class Spool:
    """One writer's private JSON files, `<beside>.unwritten-<CRC of the site's name>-<partition>-<time in ns>.json`."""

    def __init__(self, beside: Path, site: Site, partitions: Sequence[int]) -> None:
        """Take up the files that earlier runs left for these partitions."""
        self._prefix = f"{beside.absolute()}.unwritten-{zlib.crc32(site.name.encode()):08x}-"
        self._partition = min(partitions, default=0)
        left = []
        for path in beside.parent.glob(glob.escape(Path(self._prefix).name) + "*-*.json"):
            partition, time_ns = path.stem.split("-")[-2:]
            if partition.isdecimal() and int(partition) % site.joining.partitions in partitions:
                left.append((time_ns, path))
        #: The oldest comes first.
        self.files = [path for _, path in sorted(left)]

    def save(self, changes: Changes) -> Path:
        """Put changes into a new file, or raise InputError."""
        if len(self.files) >= MAX_FILES:
            raise InputError(f"{len(self.files)} files of rows are waiting already")
        path = Path(f"{self._prefix}{self._partition}-{time.time_ns()}.json")
        write_files({path: orjson.dumps(changes)}, private=True)
        self.files.append(path)
        return path

    def drain(self, write: Callable[[Changes], None]) -> None:
        """Hand over each file's changes, and remove the file once they are written."""
        while self.files:
            path = self.files[0]
            try:
                changes = _CHANGES.validate_json(path.read_bytes())
                write(changes)
                path.unlink()
            except (OSError, ValidationError) as error:
                log.error("cannot take up the rows that wait in %s: %s", path, getattr(error, "strerror", "damaged"))
            else:
                log.info("stored the %d rows that waited in %s", changes.rows, path)
            del self.files[0]


def erase_from_file(path: Path, period: Period, utc_s: float) -> None:
    """Take a period's rows up to some time out of any writer's file. A damaged file that names the tag is removed."""
    try:
        contents = path.read_bytes()
    except FileNotFoundError:  # Its writer has just stored it.
        return
    if orjson.dumps(period.tag) not in contents:
        return
    try:
        changes = _CHANGES.validate_json(contents)
    except ValidationError:
        log.warning("removed %s, which is damaged and holds rows of a deleted tag", path)
        path.unlink()
    else:
        kept = changes.since({period.tag: utc_s}, set()) if period.is_all_time else changes.without([period])
        write_files({path: orjson.dumps(kept)}, private=True)
