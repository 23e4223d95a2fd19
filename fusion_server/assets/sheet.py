"""Assets as a spreadsheet: a row for each tag, with its name, its kind and a column for each label."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from crossfix.files.chunk import Chunk
from crossfix.files.tables import UNNAMED, plain_name, read_chunks
from crossfix.fusion_server.assets.edits import MAX_LABELS, OWN_COLUMNS, Edit
from crossfix.fusion_server.assets.keeper import MAX_ASSETS
from crossfix.fusion_server.assets.registry import Asset
from crossfix.shared.errors import InputError
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, is_valid_tag
from crossfix.shared.site.schema import explain

#: Headers that mean one of the table's own columns, if it has none under the proper name. The first that is there wins.
OTHER_HEADERS = {
    "tag": (
        *("tag_id", "tagid", "beacon_id", "mac", "mac_address", "tag_mac", "beacon_mac"),
        *("ble_tag", "ble_tag_id", "ble_mac", "ble_address", "bluetooth_tag", "bluetooth_address"),
    ),
    "name": ("asset_name", "tag_name"),
}
MAX_LABEL_COLUMNS = 2 * MAX_LABELS

#: What a spreadsheet makes of a long id that it took for a number. The digits are lost.
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
#: A header with one of these words may be that of the tags' ids, and so may a column of Bluetooth addresses.
_TAG_WORD = re.compile(r"(^|_)(tags?|beacon|mac|ble|bluetooth|uwb|eui|tracker)(_|$)")
_ADDRESS = re.compile(r"(?i)(?!\d+$)[0-9a-f]{2}([:-]?[0-9a-f]{2}){5}")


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
    for chunk in read_chunks(path, bool, "csv", key_names=_may_name_tags):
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


def _may_name_tags(header: str) -> bool:
    return plain_name(header) in ("tag", "id", *OTHER_HEADERS["tag"])


def _tag_header(columns: Mapping[str, np.ndarray]) -> str:
    """Return "id", unless that may be an inventory number: it is absent, or another column looks like the tags'."""
    if "id" not in columns:
        raise InputError("it needs a header row with a column called tag, beside name, kind and one for each label")
    addresses = [
        name for name, cells in columns.items() if 2 * sum(map(bool, map(_ADDRESS.fullmatch, cells))) > len(cells)
    ]
    rivals = [name for name in columns if name in addresses or _TAG_WORD.search(name)]
    if rivals and "id" not in addresses:
        raise InputError(f"are the tags' ids in the column 'id' or in {rivals[0]!r}? Call the right one tag")
    return "id"


def _rows(chunk: Chunk) -> Iterator[dict[str, str]]:
    """Yield each row's cells, under the table's own names and the labels' keys."""
    columns = {name: chunk.texts(name).values() for name in chunk.columns}
    for own, others in OTHER_HEADERS.items():
        if header := next((header for header in (own, *others) if header in columns), None):
            columns[own] = columns.pop(header)
    if "tag" not in columns:
        columns["tag"] = columns.pop(_tag_header(columns))
    for name in [name for name, cells in columns.items() if name.startswith(UNNAMED) and not any(cells)]:
        del columns[name]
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
