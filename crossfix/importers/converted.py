"""Files that are not tables as they stand, but hold one: logs of ranges or of gateways, raw samples and JSON."""

import re
from pathlib import Path

import orjson

from crossfix.files.chunk import Chunk
from crossfix.files.tables import records_chunk
from crossfix.importers.cte_logs import nordic_table, sample_rows_table
from crossfix.importers.gateway_logs import MESSAGE, gateway_table
from crossfix.importers.logs import BadRowCount, ImportJob, head_of
from crossfix.importers.range_logs import range_format_of, range_table
from crossfix.shared.errors import InputError

ADVICE = (
    "its format is not one that Crossfix reads. A table would be, with a row for each report and a header such as "
    "time_s,tag,anchor,range_m (or azimuth_deg,elevation_deg; or rssi_dbm; or channel,samples): "
    "see docs/reference/recordings.md"
)
#: A JSON array of objects, or an object that is not a line of JSON Lines: it is spread out, or holds a list of records.
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{|\{\s*\n|\{.*"Records"\s*:)')


def converted_table(job: ImportJob, path: Path, table_format: str, count: BadRowCount) -> Chunk | None:
    """Return the table that such a file holds, or None if the file is a plain table in `table_format`."""
    head = head_of(path)
    if range_format := range_format_of(head):
        if job.columns:
            raise InputError(f"{path}: this is a log of {range_format.name}, which needs no --columns")
        return range_table(job, path, range_format, count)
    if MESSAGE.search(head):
        return gateway_table(job, path, count)
    if _JSON_DOCUMENT.match(head):
        return _json_table(job, path)
    return sample_rows_table(job, path, table_format, count)


def _json_table(job: ImportJob, path: Path) -> Chunk:
    """Read one JSON value; or an array on each line, as `mosquitto_sub` prints the `report` topic."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = orjson.loads(re.sub(r"\}\s*\]\s*\n\s*\[(?=\s*\{)", "},", text))
    except (UnicodeDecodeError, orjson.JSONDecodeError) as error:
        raise InputError(f"{path}: it is not JSON in UTF-8: {error}") from error
    if isinstance(document, dict) and {"Header", "Records"} <= document.keys():
        return nordic_table(job, path, document)
    if not isinstance(document, list) or not all(isinstance(record, dict) for record in document):
        raise InputError(f"{path}: it is JSON, but {ADVICE}")
    return records_chunk(path, dict(enumerate(document, 1)), lambda _: True, "object")
