"""Assets as a spreadsheet: a row for each tag, with its name, its kind and a column for each label."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
from pydantic import ValidationError

from crossfix.fusion_server.assets.edits import MAX_LABELS, OWN_COLUMNS, Edit
from crossfix.fusion_server.assets.keeper import MAX_ASSETS
from crossfix.fusion_server.assets.registry import Asset
from crossfix.shared.errors import InputError
from crossfix.shared.files.chunk import Chunk
from crossfix.shared.files.tables import read_chunks
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, is_valid_tag
from crossfix.shared.site.schema import explain

#: Headers that mean one of the table's own columns, if it has none under the proper name. The first that is there wins.
OTHER_HEADERS = {
    "tag": ("tag_id", "tagid", "beacon_id", "mac", "mac_address", "id"),
    "name": ("asset_name", "tag_name"),
}
MAX_LABEL_COLUMNS = 2 * MAX_LABELS

#: What a spreadsheet makes of a long id that it took for a number. The digits are lost.
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


def table_of(assets: Mapping[str, Asset]) -> pa.Table:
    """Lay out assets, in order of tag id."""
    keys = sorted({key for asset in assets.values() for key in asset.labels})
    rows = [{"tag": tag, "name": name, "kind": kind, **labels} for tag, (name, kind, labels) in sorted(assets.items())]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys([*OWN_COLUMNS, *keys], pa.string())))


def read_sheet(path: Path) -> dict[str, Edit]:
    """Read a CSV file as an edit for each tag. An empty cell removes, and what has no column stays as it is."""
    with path.open("rb") as stream:
        if stream.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise InputError(f'{path}: it is a workbook; have the spreadsheet save it as "CSV UTF-8"')
    edits: dict[str, Edit] = {}
    for chunk in read_chunks(path, bool, "csv"):
        with chunk.naming_faults():
            for row, cells in enumerate(_rows(chunk)):
                tag, edit = _edit(row, cells)
                if edits.setdefault(tag, edit) != edit:
                    raise RowError(row, f"tag {tag!r} is also in an earlier row, with other values")
                if len(edits) > MAX_ASSETS:
                    raise InputError(f"it may have at most {MAX_ASSETS:,} assets")
    if not edits:
        raise InputError(f"{path}: it has no rows below its header")
    return edits


def _rows(chunk: Chunk) -> Iterator[dict[str, str]]:
    """Yield each row's cells, under the table's own names and the labels' keys."""
    columns = {name: chunk.texts(name).values() for name in chunk.columns}
    for own, others in OTHER_HEADERS.items():
        if header := next((header for header in (own, *others) if header in columns), None):
            columns[own] = columns.pop(header)
    if "tag" not in columns:
        raise InputError("it needs a header row with a column called tag, beside name, kind and one for each label")
    for name in [name for name in columns if name not in OWN_COLUMNS]:
        if name.isdecimal() and any(columns.pop(name)):  # The reader numbers the columns that have no header.
            raise InputError(f"column {name} needs a header with a letter in it")
    if len(columns.keys() - OWN_COLUMNS) > MAX_LABEL_COLUMNS:
        raise InputError(f"it may have at most {MAX_LABEL_COLUMNS} columns of labels")
    for cells in zip(*columns.values(), strict=True):
        yield dict(zip(columns, cells, strict=True))


def _edit(row: int, cells: dict[str, str]) -> tuple[str, Edit]:
    tag = cells.pop("tag")
    if not is_valid_tag(tag):
        raise RowError(row, f"tag is {tag[:80]!r}, but must be 1 to {MAX_TAG_LENGTH} printable characters")
    if _ROUNDED.fullmatch(tag):
        raise RowError(row, f"tag is {tag!r}, which a spreadsheet has rounded: format the column as text")
    if tag.casefold().rstrip("s:") in ("total", "grand total"):
        raise RowError(row, f"tag is {tag!r}, which looks like a row of totals: remove it")
    own = {name: cells.pop(name) for name in OWN_COLUMNS if name in cells}
    try:
        return tag, Edit.model_validate({**own, "labels": cells})
    except ValidationError as error:
        raise RowError(row, explain(error)) from error
