"""Saving live reports, so that no way of stopping loses more than a moment of them."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from crossfix.files.recording import read_reports, recording_table, write_recording
from crossfix.files.table_writer import stream_table
from crossfix.files.tables import format_of
from crossfix.fusion_server.walking.tap import Tap
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile
from crossfix.shared.reports import Reports
from crossfix.shared.reports.identities import identity_of
from crossfix.shared.site import Site

FLUSH_S = 0.25
#: More than one flush holds, so that each reaches the file in one write and no line is left cut short.
BUFFER_BYTES = 32 << 20
MAX_OTHER_TAGS = 1000


@dataclass
class Tally:
    """What has been recorded so far."""

    rows: np.ndarray  # (anchor,)
    elapsed_s: float = 0.0
    #: Tags that were heard but not asked for.
    other_tags: Counter[str] = field(default_factory=Counter)


def heard_batches(
    site: Site,
    tap: Tap,
    tally: Tally,
    keep_going: Callable[[], bool],
    tag: str | None,
    at_m: tuple[float, ...] | None,
) -> Iterator[Reports]:
    """Yield what has come every `FLUSH_S`, labelled with the true position if there is one."""
    started_s, going = time.monotonic(), True
    while going:
        flush_s, batches = time.monotonic() + FLUSH_S, [tap.poll()[0]]
        while time.monotonic() < flush_s:
            batches.append(tap.poll()[0])
        reports = Reports.concat(batches)
        if tag is not None:
            wanted = np.array([_key(name) == _key(tag) for name in reports.tag.tolist()], bool)
            if len(tally.other_tags) < MAX_OTHER_TAGS:
                tally.other_tags.update(reports.tag[~wanted].tolist())
            reports = reports[wanted]
        tally.rows += np.bincount(reports.anchor, minlength=len(site.anchors))
        tally.elapsed_s = time.monotonic() - started_s
        yield reports if at_m is None else replace(reports, truth_m=np.tile(at_m, (len(reports), 1)))
        going = keep_going()


def _key(tag: str) -> str:
    return identity_of(tag) or tag.casefold()


def journal_of(out: OutputFile) -> Path:
    """Return the file that grows during a recording.

    It is a CSV file beside the output if that is Parquet, which is unreadable until it is closed, or if a file that
    is to be replaced must stay until the new one is whole.
    """
    path = out.path
    journal = path.with_suffix(".unfinished.csv") if format_of(path) == "parquet" or path.exists() else path
    if path.exists() and not out.force:
        raise InputError(
            f"{path} exists, and a recording never replaces a file unasked: choose another --out, or add --force"
        )
    if journal.exists():
        raise InputError(
            f"{journal} is left from a recording, and `record` never replaces a file that was cut off: rename it"
        )
    return journal


def save(site: Site, output: OutputFile, batches: Iterator[Reports]) -> int:
    """Write batches as they come, and return the number of rows. With none, no file is left."""
    out, journal, rows = output.path, journal_of(output), 0
    tables = (recording_table(site, reports) for reports in chain([Reports.build(site, 0)], filter(len, batches)))
    try:
        journal.parent.mkdir(parents=True, exist_ok=True)
        with open(journal, "xb", BUFFER_BYTES, opener=partial(os.open, mode=0o600)) as stream:
            for written in stream_table(stream, format_of(journal), tables, "\t" if journal.suffix == ".tsv" else ","):
                stream.flush()
                rows += written
            os.fsync(stream.fileno())
    except OSError as error:
        raise InputError(f"cannot write {journal}: {error.strerror or error}; {rows} rows were saved") from error
    if rows and journal != out:
        if out.exists() and not output.force:
            raise InputError(f"{out} has appeared meanwhile, so the recording stays in {journal}")
        write_recording(site, output, read_reports(site, journal))
    if journal != out or not rows:
        journal.unlink()
    return rows
