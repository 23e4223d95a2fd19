"""Finding the table in a text file: its separator, its header and where its rows begin."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv

from crossfix.shared.errors import InputError

#: The layout is told from this much of a file.
HEAD_BYTES, HEAD_LINES = 1 << 20, 100
BLOCK_BYTES = 4 << 20
MAX_COLUMNS = 4096
#: In order of preference. A space stands for any run of white space.
SEPARATORS = "\t;|, "

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.\s]*,\d+")
_POINT_NUMBER = re.compile(r"[-+]?[\d,]*\.(\d{1,2}|\d{4,})")
#: Lines that hold no row: blank ones, comments and code fences.
_FILLER = re.compile(r"[\s,;|]*(#.*|```\w*\s*)?", re.DOTALL)


@dataclass(frozen=True)
class TextLayout:
    """How a text file holds its table."""

    path: Path
    separator: str
    #: One for each column; None if the file has no header.
    names: list[str] | None
    width: int
    #: How many lines, and bytes, come before the first row.
    skipped_lines: int
    skipped_bytes: int
    decimal_comma: bool

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """Yield some columns as text, a block at a time, with null for an empty cell."""
        spaced = self.separator == " "
        names = [str(column) for column in range(1 if spaced else self.width)]
        with self.path.open("rb") as stream:
            stream.seek(self.skipped_bytes)
            if not stream.peek(1):
                return
            try:
                for batch in pa_csv.open_csv(
                    stream,
                    pa_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names),
                    pa_csv.ParseOptions(
                        delimiter="\x1f" if spaced else self.separator,
                        quote_char=False if spaced else '"',
                        invalid_row_handler=lambda row: "skip" if _FILLER.fullmatch(row.text) else "error",
                    ),
                    pa_csv.ConvertOptions(
                        include_columns=names if spaced else [names[column] for column in columns],
                        column_types=dict.fromkeys(names, pa.string()),
                        strings_can_be_null=True,
                        null_values=[""],
                    ),
                ):
                    yield self._words(batch.column(0), columns) if spaced else batch.columns
            except pa.ArrowInvalid as error:
                if "Empty CSV file" not in str(error):
                    self.line_of(None)
                    raise

    def line_of(self, row: int | None) -> int:
        """Return the line on which a row stands, and refuse any misshapen line before it. This rereads the file."""
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            lines, seen = islice(stream, self.skipped_lines, None), 0
            for line, cells in enumerate(_split(lines, self.separator), self.skipped_lines + 1):
                filler = _FILLER.fullmatch(self.separator.join(cells))
                if len(cells) == self.width and not (filler and self.separator == " "):
                    if seen == row:
                        return line
                    seen += 1
                elif not filler:
                    raise InputError(
                        f"{self.path}, line {line}: it has {len(cells)} cells, and the table has {self.width} columns"
                    )
        return self.skipped_lines + seen

    def _words(self, lines: pa.Array, columns: list[int]) -> list[pa.Array]:
        lines = lines.filter(pc.invert(pc.match_substring_regex(lines, f"^{_FILLER.pattern}$")))
        words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
        if pc.any(pc.not_equal(pc.list_value_length(words), self.width)).as_py():
            raise pa.ArrowInvalid("its rows differ in length")
        return [pc.list_element(words, column) for column in columns]


def find_layout(path: Path) -> TextLayout:
    """Look at the start of a file. Titles, notes and empty rows above the table are passed over."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    raw_lines = head.splitlines(keepends=True)[: HEAD_LINES if len(head) < HEAD_BYTES else -1][:HEAD_LINES]
    lines = [line.decode("utf-8-sig") for line in raw_lines]
    commented = [line.startswith("#") for line in lines]
    lines = [line.lstrip("#") for line in lines]
    if not "".join(lines).strip():
        raise InputError(f"{path}: it is empty" if len(head) < HEAD_BYTES else f"{path}: its lines are too long")

    splits = {
        separator: [[cell.strip() for cell in row] for row in _split(lines, separator)] for separator in SEPARATORS
    }
    shapes = {separator: _shape(rows) for separator, rows in splits.items()}
    separator = max(SEPARATORS, key=lambda separator: shapes[separator][0] * (0.1 if separator == " " else 1))
    rows, width = splits[separator], shapes[separator][1]
    if 2 * sum(bool(_NUMBER.fullmatch(line.strip())) and "," not in line for line in lines) >= len(lines):
        separator, rows, width = ",", [[line.strip()] for line in lines], 1
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: a table may have at most {MAX_COLUMNS} columns")

    filled = [sum(map(bool, row)) if len(row) >= width - 1 and not any(row[width:]) else 0 for row in rows]
    numeric = [any(map(_NUMBER.fullmatch, row)) for row in rows]
    starts = (line for line, row in enumerate(rows) if numeric[line] and not commented[line] and len(row) == width)
    first = next((line for line in starts if 2 * filled[line] > max(filled) or line + 1 == len(rows)), len(rows))
    # A header may number some of its columns, as anchors are often numbered, so it can pass for the first row.
    if first + 1 < len(rows) and _looks_like_header(rows[first], rows[first + 1 :]):
        numeric[first], first = False, first + 1
    headers = [
        line for line in range(first) if not numeric[line] and filled[line] >= max(min(2, width), max(filled) - 1)
    ]
    names = None
    if headers:
        header = max(headers, key=filled.__getitem__)
        names, first = [*rows[header], ""][:width], header + 1
    cells = [cell for row in rows[first:] for cell in row]
    decimal_comma = separator == ";" and any(map(_COMMA_NUMBER.fullmatch, cells))
    skipped_bytes = sum(map(len, raw_lines[:first])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    decimal_comma &= not any(map(_POINT_NUMBER.fullmatch, cells))
    return TextLayout(path, separator, names, width, first, skipped_bytes, decimal_comma)


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Give one list of cells for each line."""
    for line in lines:
        yield line.split() if separator == " " else next(csv.reader([line], delimiter=separator), [])


def _shape(rows: list[list[str]]) -> tuple[int, int]:
    """Return how many rows have the commonest width above one, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _looks_like_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has a word above a column of numbers or dates. A hex id, or a word for "missing", is no word."""
    below = [other for other in below if len(other) == len(row) and any(other)]
    return len(below) > 0 and any(
        re.fullmatch(r"(?i)(?!(nan?|null|none|inf|[a-f]+)$)[a-z][a-z_ ()]*", cell)
        and all(_NUMBER.match(other[column]) for other in below)
        for column, cell in enumerate(row)
    )
