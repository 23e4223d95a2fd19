"""Reading a recording as whole fixes, with as little of it in memory as its order allows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossfix.files.recording import columns_of, read_parts, read_reports, recording_chunks
from crossfix.joining.rows import Keys, Numbered, Spans, joined_in_batches, number_fixes
from crossfix.shared.columns import run_starts
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined, Reports, join
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.reports.rows import (
    Coded,
    key_columns,
)
from crossfix.shared.site import Site

_NEVER = np.iinfo(np.int64).max


class _Plan(NamedTuple):
    """What a first pass over the keys learns. Tags are numbered in order of appearance."""

    tags: dict[str, int]
    #: Every row's fix, if the sequences in the file do not tell them apart.
    numbered: Numbered | None
    #: By chunk, last first: its tags (tag,), and the lowest sequence (tag,) that each has in later chunks.
    to_come: list[tuple[np.ndarray, np.ndarray]]


def read_joined(site: Site, path: Path, *, calibrated: bool = True, renumbered: bool = False) -> Iterator[Joined]:
    """Yield a file's fixes in batches, each fix whole. If `renumbered`, no two fixes of a tag share a sequence.

    A first pass finds, for every chunk, the lowest sequence that each tag has still to come. Only rows at or above
    it are held back, so a file in order of time or of sequence streams, and any other waits in memory.
    """
    if (plan := _plan(site, path)) is None:
        yield from _with_gateways(site, path, calibrated=calibrated, renumbered=renumbered)
        return
    held: list[Reports] = []
    held_keys: list[np.ndarray] = []  # Each (2, row): the tag's number, and a sequence that no other fix has.
    horizon = np.zeros(len(plan.tags), np.int64)
    done = fresh = kept = 0
    for reports, names in read_parts(site, path):
        if not plan.to_come:
            raise InputError(f"{path}: it grew while it was being read")
        sequence, own = reports.sequence, slice(done, done + len(reports))
        if plan.numbered:
            sequence = plan.numbered.sequence[own]
            reports = replace(reports, sequence=sequence if renumbered else plan.numbered.given[own])
        present, lowest = plan.to_come.pop()
        horizon[present] = lowest
        held.append(apply_calibration(site, reports) if calibrated else reports)
        held_keys.append(np.stack([_numbered(names, plan.tags), sequence]))
        done, fresh = done + len(reports), fresh + len(reports)
        if fresh < kept and plan.to_come:
            continue  # Looking again only when the rows have doubled keeps an unordered file linear.
        rows, keys = Reports.concat(held), np.hstack(held_keys)
        waits = keys[1] >= horizon[keys[0]]
        fresh, kept = 0, int(waits.sum())
        held, held_keys = ([rows[waits]], [keys[:, waits]]) if kept else ([], [])
        if kept < len(rows):
            whole = ~waits if waits[: len(rows) - kept].any() else slice(len(rows) - kept)
            yield join(rows[whole], *keys[:, whole])


def load_joined(site: Site, paths: Iterable[Path], *, calibrated: bool = True) -> Joined:
    """Read whole files into memory. Fixes of different files never merge."""
    return Joined.concat([part for path in paths for part in read_joined(site, path, calibrated=calibrated)])


def stray_counters(site: Site, path: Path) -> Counter[str]:
    """Count, by anchor id, a file's reports whose counter is not the one that the other anchors gave."""
    if plan := _plan(site, path):
        return plan.numbered.strays if plan.numbered else Counter()
    reports = Reports.concat(list(read_reports(site, path)))
    return number_fixes(site, Keys.of(reports[~reports.is_loose_level])).strays


def _with_gateways(site: Site, path: Path, *, calibrated: bool, renumbered: bool) -> Iterator[Joined]:
    """Join a file that has loose levels, in memory. To be played again, each of those stays a fix of its own."""
    reports = Reports.concat(list(read_reports(site, path)))
    if renumbered:
        loose = reports.is_loose_level
        yield Joined(reports[loose], np.arange(loose.sum()))
        if len(others := reports[~loose]):
            yield join(replace(others, sequence=number_fixes(site, Keys.of(others)).sequence))
        return
    for joined in joined_in_batches(site, reports):
        yield Joined(apply_calibration(site, joined.reports), joined.fix) if calibrated else joined


def _numbered(tags: Coded, numbers: dict[str, int]) -> np.ndarray:
    """Return (row,) each tag's number, giving new tags the next ones."""
    return tags.map(lambda name: numbers.setdefault(name, len(numbers)), np.int64)


def _plan(site: Site, path: Path) -> _Plan | None:
    """Return None for a file that has loose levels."""
    tags: dict[str, int] = {}
    lowest, numbered = _lowest_if_ordinary(site, path, tags), None
    if lowest is None:
        chunks = []
        for reports, names in read_parts(site, path):
            if reports.is_loose_level.any():
                return None
            chunks.append(Keys.of(reports, _numbered(names, tags)))
        cuts = np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int)
        keys = Keys.concat(chunks)
        numbered = number_fixes(site, keys)
        lowest = list(map(_lowest_sequences, np.split(keys.tag, cuts), np.split(numbered.sequence, cuts)))
    later, to_come = np.full(len(tags), _NEVER), []
    for present, sequence in reversed(lowest):
        to_come.append((present, later[present]))
        later[present] = np.minimum(later[present], sequence)
    return _Plan(tags, numbered, to_come)


def _lowest_if_ordinary(site: Site, path: Path, tags: dict[str, int]) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Return each chunk's `_lowest_sequences`, or None on finding that the file's sequences need a closer look.

    Only each tag's newest span is carried from chunk to chunk, so memory does not grow with the file.
    """
    lowest: list[tuple[np.ndarray, np.ndarray]] = []
    newest = Spans.of(*np.empty((4, 0), np.int64))
    for chunk in recording_chunks(path, keys_only=True):
        with chunk.naming_faults():
            columns = columns_of(chunk)
            names, sequence, time_s = key_columns(columns)
        if "anchor" not in columns:
            return None  # Reading it in full names the fault.
        spans = Spans.of(_numbered(names, tags), sequence, time_s, _anchors(site, columns["anchor"]))
        lowest.append(_lowest_sequences(spans.tag, spans.sequence))
        reached_s = np.full(len(tags), -np.inf)
        reached_s[newest.tag] = newest.first_s
        goes_back = (spans.first_s < reached_s[spans.tag] - site.joining.prompt_s).any()
        spans = Spans.concat([newest, spans]).merged()
        if goes_back or len(spans.doubtful_tags(site)):
            return None
        newest = spans[np.roll(run_starts(spans.tag), -1)]
    return lowest


def _anchors(site: Site, ids: np.ndarray | Coded) -> np.ndarray:
    """Return (row,) each anchor's index. An unknown id is refused later, when the rows are read in full."""
    return Coded.of(ids).map(lambda name: site.anchor_index.get(name, 0), np.int64)


def _lowest_sequences(tag: np.ndarray, sequence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct tags, and the lowest sequence of each."""
    starts = run_starts(tag, sequence)
    present, index = np.unique(tag[starts], return_inverse=True)
    lowest = np.full(len(present), _NEVER)
    np.minimum.at(lowest, index, sequence[starts])
    return present, lowest
