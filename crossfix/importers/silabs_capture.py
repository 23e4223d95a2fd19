"""Saved Silicon Labs reports: JSON Lines, or what `mosquitto_sub` prints."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from crossfix.anchor_node.vendors.silabs import MAX_PAYLOAD_BYTES, TOPIC, Payload, canonical_id, reports_from_payloads
from crossfix.importers.logs import DEFAULT_TAG, ImportJob, no_anchor_error, stamps_to_seconds
from crossfix.shared.columns import factorize
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.transport.wire import SEQUENCE_MASK

BATCH = 4096
TIME_KEYS = ("date", "time", "time_s", "timestamp", "tst")
#: The vendor's default time between packets, for captures that have no times.
INTERVAL_S = 0.02


def read_captures(job: ImportJob, paths: list[Path]) -> list[Reports]:
    """Read files of IQ reports or angles."""
    batches = [batch for path in paths for batch in _read(job, path)]
    if not batches:
        return []
    reports = Reports.concat(batches)
    untimed = np.isnan(reports.time_s)
    if untimed.all():
        job.note(f"The capture has no times, so they come from the counter, at {INTERVAL_S * 1000:g} ms a packet.")
        return [_timed_by_counter(reports[reports.sequence >= 0])]
    job.drops.count("no_time", int(untimed.sum()), "some reports have no time, though others do")
    return [reports[~untimed]]


def _read(job: ImportJob, path: Path) -> list[Reports]:
    """Where no topic names the tag, the folder does, so that a folder to a survey point gives a tag to each."""
    own_anchor, messages = job.anchor_of_file(path), _messages(job, path)
    folder = path.resolve().parent.name[:64]
    own_tag = job.tag or (folder if folder and not job.anchors_in(folder) else DEFAULT_TAG)
    # Until the whole file's times can be read in one way, a report's time is the number of its message.
    stamps: list[str] = []
    batches: list[Reports] = []
    while batch := list(islice(messages, BATCH)):
        by_anchor: dict[int, list[Payload]] = defaultdict(list)
        for topic, stamp, body in batch:
            stamps.append(stamp)
            if match := TOPIC.search(topic):
                anchor, tag = job.anchor_called(match["locator"]), canonical_id(match["tag"])
            elif topic:
                continue
            elif own_anchor is None:
                raise no_anchor_error(path)
            else:
                anchor, tag = own_anchor, own_tag
            if anchor is None:
                job.drops.count("unknown_anchor", reason=f"{path}: the site has no anchor for {topic}")
            else:
                by_anchor[anchor].append(Payload(tag, len(stamps) - 1, body))
        for anchor, payloads in by_anchor.items():
            batches += reports_from_payloads(job.site, anchor, payloads, job.drops)
    time_s = stamps_to_seconds(path, stamps)
    return [replace(reports, time_s=time_s[reports.time_s.astype(int)]) for reports in batches]


def _messages(job: ImportJob, path: Path) -> Iterator[tuple[str, str, Any]]:
    """Yield each message's topic and time, either of which may be "", and its body."""
    for line, prefix, text in _objects(path):
        try:
            outer = orjson.loads(text)
            body = outer.get("payload", outer)
            body = orjson.loads(body) if isinstance(body, str) else body
        except orjson.JSONDecodeError as error:
            job.drops.count("malformed", reason=f"{path}, line {line}: not JSON: {error.msg}")
            continue
        stamp, mark, rest = prefix.partition("silabs/")
        topic = str(outer.get("topic", mark + rest))
        yield topic, next((str(outer[key]) for key in TIME_KEYS if outer.get(key) is not None), stamp), body


def _objects(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield each JSON object's line, the text before it, and its own text, which may run over several lines."""
    start, prefix, text = 0, "", ""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_PAYLOAD_BYTES), ""), 1):
                before, brace, rest = line.partition("{")
                if text and (brace or len(text) > MAX_PAYLOAD_BYTES):
                    yield start, prefix, text
                    text = ""
                if brace:
                    start, prefix, text = number, before.strip(), brace + rest
                elif text:
                    text += line
                if text and line.rstrip().rstrip(",").endswith("}"):
                    yield start, prefix, text.rstrip().rstrip(",")
                    text = ""
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if text:
        yield start, prefix, text


def _timed_by_counter(reports: Reports) -> Reports:
    """Each anchor's reports of a tag are in the order in which they were heard, from about the same moment."""
    _, tag = factorize(reports.tag)
    order = np.lexsort((reports.anchor, tag))
    time_s, half = np.empty(len(reports)), (SEQUENCE_MASK + 1) // 2
    for of_tag in np.split(order, np.flatnonzero(np.diff(tag[order])) + 1):
        for rows in np.split(of_tag, np.flatnonzero(np.diff(reports.anchor[of_tag])) + 1):
            steps = np.diff(reports.sequence[rows], prepend=reports.sequence[of_tag[:1]])
            time_s[rows] = (((steps + half) & SEQUENCE_MASK) - half).cumsum() * INTERVAL_S
    return replace(reports, time_s=time_s - time_s.min(initial=0))
