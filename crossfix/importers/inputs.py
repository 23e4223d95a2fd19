"""Telling what the inputs of `crossfix import` are, and making one recording of them."""

import re
from pathlib import Path

import numpy as np

from crossfix.files.tables import FORMATS
from crossfix.importers.gateway_logs import MESSAGE
from crossfix.importers.logs import ImportJob, head_of, numbered
from crossfix.importers.multiview import is_multiview_folder
from crossfix.importers.silabs_capture import read_captures
from crossfix.importers.table_logs import read_tables
from crossfix.importers.truth import attach_truth
from crossfix.importers.ublox_logs import read_ublox
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import Reports
from crossfix.shared.reports.ids import id_key

KINDS = ("silabs-config", "silabs", "ublox", "table", "multiview")
#: The files that are looked at in a folder.
SUFFIXES = (*FORMATS, ".txt", ".log", ".dat", ".json")

#: The first that fits decides. What fits none is a table, or holds one: see `crossfix.importers.converted`.
_SIGNS = (
    ("ublox", re.compile(r'\+UUDF:|"iq_b64"')),
    ("silabs", re.compile(r"silabs/aoa/(iq_report|angle)/")),
    ("table", MESSAGE),
    ("silabs-config", re.compile(r'"(locators|antennaMode|aoxMode)"\s*:', re.IGNORECASE)),
    ("table", re.compile(r'"(tag|anchor|rssi_dbm)"\s*:')),  # Keys that Silicon Labs' reports do not have.
    ("silabs", re.compile(r'"samples"\s*:\s*\[\s*-?\d|"azimuth_stdev"\s*:')),
)


def find_inputs(inputs: list[Path], kind: str | None, others: list[Path]) -> tuple[str, list[Path]]:
    """Return the kind of the inputs, and their files. Folders are searched; `others` are files that are not logs."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"unknown format {kind!r}; {suggest(kind, KINDS)}")
    if kind == "multiview" or (kind is None and any(map(is_multiview_folder, inputs))):
        if len(inputs) > 1 or not inputs[0].is_dir():
            raise InputError("give one folder of the multi-view data set at a time")
        return "multiview", inputs
    kinds: dict[Path, str] = {}
    for path in inputs:
        kinds |= (
            _search(path, kind, {other.resolve() for other in others}) if path.is_dir() else {path: kind or _kind(path)}
        )
    examples = {found: path for path, found in kinds.items()}
    if len(examples) > 1:
        listed = ", ".join(f"{path} is {found}" for found, path in examples.items())
        raise InputError(f"import one kind of input at a time: {listed}")
    return next(iter(examples)), list(kinds)


def read_logs(job: ImportJob, kind: str, paths: list[Path], truth: Path | None, truth_columns: str | None) -> Reports:
    """Return the logs' reports in order of time, with sequences that do not wrap."""
    if kind == "table":
        batches, point = read_tables(job, paths)
    elif job.columns or job.clockwise:
        raise InputError(f"--columns and --clockwise are for tables, and this is {kind} output, whose signs are known")
    else:
        batches, point = (read_captures if kind == "silabs" else read_ublox)(job, paths), None
    if not sum(map(len, batches)):
        raise InputError(
            f"{paths[0]}: it has no usable report" + "".join(f"; {why}" for why in job.drops.reasons.values())
        )
    reports = Reports.concat(batches)
    if job.tag is not None:
        tags = sorted(set(reports.tag.tolist()))
        if not (same := [name for name in tags if id_key(name) == id_key(job.tag)]):
            raise InputError(f"the logs have no tag {job.tag!r}; {suggest(job.tag, tags)}")
        rows = np.isin(reports.tag, same)
        reports, point = reports[rows], None if point is None else point[rows]
    reports = numbered(job.site, reports)
    if truth is not None:
        reports = attach_truth(job, truth, truth_columns, reports, point)
    return reports[np.argsort(reports.time_s, kind="stable")]


def _kind(path: Path) -> str:
    head = head_of(path)
    return next((kind for kind, sign in _SIGNS if sign.search(head)), "table")


def _search(folder: Path, kind: str | None, others: set[Path]) -> dict[Path, str]:
    """Beside a vendor's logs, tables and configurations are taken for notes."""
    files = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES and path.is_file()]
    kinds = {path: _kind(path) for path in files if path.resolve() not in others and not path.name.startswith(".")}
    kind = kind or next(
        (kind for kind in ("silabs", "ublox", "table", "silabs-config") if kind in kinds.values()), None
    )
    if not (found := {path: found for path, found in kinds.items() if found == kind}):
        raise InputError(f"{folder}: it holds no {kind or 'log'} file whose name ends in one of {', '.join(SUFFIXES)}")
    return found
