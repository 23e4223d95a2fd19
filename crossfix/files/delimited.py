"""Finding the table in a text file: its separator, its header and where its rows begin."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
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
MAX_CELL_LINES = 50
#: In order of preference. A space stands for any run of white space.
SEPARATORS = "\t;|, "

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.\s]*,\d+")
_POINT_NUMBER = re.compile(r"[-+]?[\d,]*\.(\d{1,2}|\d{4,})")
#: Lines that hold no row: blank ones, comments and code fences.
_FILLER = re.compile(r"[\s,;|]*(#.*|```\w*\s*)?", re.DOTALL)
#: In a table of text a row may begin with #, as in "#2 Forklift", so a comment needs a space after it.
_TEXT_FILLER = re.compile(r"[\s,;|]*(#(\s.*)?|```\w*\s*)?", re.DOTALL)
_OPEN_QUOTE = re.compile(r'(^|[\t;|,])"[^"]*(""[^"]*)*$')

Rows = list[list[str]]
#: Says whether a cell names a column that a table must have.
KeyNames = Callable[[str], bool]
#: Takes a number of lines that hold no proper row, and what is wrong with the first of them.
SkipLines = Callable[[int, str], None]


@dataclass(frozen=True)
class TextLayout:
    """How a text file holds its table."""

    path: Path
    separator: str
    #: One for each column; None if the file has no header.
    names: list[str] | None
    #: What to tell the user if it has none.
    no_header: str
    width: int
    #: How many lines, and bytes, come before the first row.
    skipped_lines: int
    skipped_bytes: int
    decimal_comma: bool
    #: Whether it is a table of text, whose header was found by a name.
    of_text: bool
    #: Counts the lines with too few or too many cells. Without it they are refused.
    skip: SkipLines | None = None

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """Yield some columns as text, a block at a time, with null for an empty cell."""
        spaced = self.separator == " "
        names = [str(column) for column in range(1 if spaced else self.width)]
        misshapen = 0

        def on_misshapen(row: pa_csv.InvalidRow) -> str:
            nonlocal misshapen
            if not self._is_filler(row.text):
                misshapen += 1 + row.text.strip().count("\n")  # A stray quote swallows the lines after it.
            return "error" if misshapen and not self.skip else "skip"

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
                        newlines_in_values=self.of_text,
                        invalid_row_handler=on_misshapen,
                    ),
                    pa_csv.ConvertOptions(
                        include_columns=names if spaced else [names[column] for column in columns],
                        column_types=dict.fromkeys(names, pa.string()),
                        strings_can_be_null=True,
                        null_values=[""],
                    ),
                ):
                    cells, unfit = self._words(batch.column(0), columns) if spaced else (batch.columns, 0)
                    if unfit and not self.skip:
                        raise InputError(self._first_misshapen())
                    misshapen += unfit
                    yield cells
            except pa.ArrowInvalid as error:
                if misshapen and not self.skip:
                    raise InputError(self._first_misshapen()) from error
                if "Empty CSV file" not in str(error):
                    raise
        if misshapen and self.skip:
            self.skip(misshapen, self._first_misshapen())

    def line_of(self, row: int) -> int:
        """Return the line on which a row stands. This rereads the file."""
        lines = (line for line, cells in self._cell_counts() if cells == self.width)
        return next(islice(lines, row, None), self.skipped_lines + row + 1)

    def _first_misshapen(self) -> str:
        for line, cells in self._cell_counts():
            if cells != self.width:
                return f"{self.path}, line {line}: it has {cells} cells, and the table has {self.width} columns"
        return f"{self.path}: a quotation mark is never closed"

    def _cell_counts(self) -> Iterator[tuple[int, int]]:
        """Yield the number of each line that `batches` does not pass over as filler, and how many cells it has."""
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            lines = islice(stream, self.skipped_lines, None)
            for line, record in _records(lines, self.skipped_lines + 1):
                cells = _cells(record, self.separator)
                fits = len(cells) == self.width and self.separator != " "
                if fits or not self._is_filler(self.separator.join(cells)):
                    yield line, len(cells)

    def _is_filler(self, line: str) -> bool:
        return bool((_TEXT_FILLER if self.of_text else _FILLER).fullmatch(line))

    def _words(self, lines: pa.Array, columns: list[int]) -> tuple[list[pa.Array], int]:
        """Split lines at white space. Return the columns of those that fit the table, and how many do not."""
        lines = lines.filter(pc.invert(pc.match_substring_regex(lines, f"^{_FILLER.pattern}$")))
        words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
        words = words.filter(pc.equal(pc.list_value_length(words), self.width))
        return [pc.list_element(words, column) for column in columns], len(lines) - len(words)


def find_layout(path: Path, key_names: KeyNames | None = None) -> TextLayout:
    """Look at the start of a file. Titles, notes and empty rows above the table are passed over.

    A header is told by the numbers below it. A table of text has none, so there `key_names` tells it by a name.
    """
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    raw_lines = head.splitlines(keepends=True)[: HEAD_LINES if len(head) < HEAD_BYTES else -1][:HEAD_LINES]
    records = list(_records(line.decode("utf-8-sig") for line in raw_lines))
    lines = [text.lstrip("#") for _, text in records]
    if not "".join(lines).strip():
        raise InputError(f"{path}: it is empty" if len(head) < HEAD_BYTES else f"{path}: its lines are too long")

    splits = {
        separator: [[cell.strip() for cell in _cells(line, separator)] for line in lines] for separator in SEPARATORS
    }
    named = _named_header(splits, key_names) if key_names else None
    separator, rows, width = named[:3] if named else _likeliest_split(splits, lines)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: a table may have at most {MAX_COLUMNS} columns")
    commented = [text.startswith("#") for _, text in records]
    header, first = (named[3], named[3] + 1) if named else _header_above_numbers(rows, width, commented)
    names, no_header = None, "it has no header"
    if header is not None and (named or _fits(rows[header], rows[first:], width)):
        names = [*rows[header], *[""] * width][:width]
    elif header is not None:
        no_header = f"its header, line {records[header][0]}, has {len(rows[header])} cells, and its rows have {width}"

    cells = [cell for row in rows[first:] for cell in row]
    decimal_comma = separator == ";" and any(map(_COMMA_NUMBER.fullmatch, cells))
    decimal_comma &= not any(map(_POINT_NUMBER.fullmatch, cells))
    skipped = records[first][0] - 1 if first < len(records) else len(raw_lines)
    skipped_bytes = sum(map(len, raw_lines[:skipped])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return TextLayout(path, separator, names, no_header, width, skipped, skipped_bytes, decimal_comma, bool(named))


def _records(lines: Iterable[str], first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Yield each row's line number and text. A quoted cell may hold line breaks; a quote left open joins nothing."""
    held: list[tuple[int, str]] = []
    for number, line in enumerate(lines, first_line):
        odd = line.count('"') % 2
        if held and odd:
            yield held[0][0], "".join(text for _, text in held) + line
            held = []
        elif held or (odd and _OPEN_QUOTE.search(line)):
            held.append((number, line))
            if len(held) > MAX_CELL_LINES:
                yield from held
                held = []
        else:
            yield number, line
    yield from held


def _cells(record: str, separator: str) -> list[str]:
    line = record.rstrip("\r\n").replace("\r", " ").replace("\n", " ")
    return line.split() if separator == " " else next(csv.reader([line], delimiter=separator), [])


def _named_header(splits: dict[str, Rows], key_names: KeyNames) -> tuple[str, Rows, int, int] | None:
    """Find the first row that has a key column's name among others. Return the separator, rows, width and its index."""
    for header in range(len(splits[","])):
        for separator in SEPARATORS.strip(" "):
            rows = splits[separator]
            if sum(map(bool, rows[header])) > 1 and any(map(key_names, rows[header])):
                # Either the header or the rows may end in empty cells that the other lacks.
                last_name = max(column for column, name in enumerate(rows[header]) if name)
                below, width = rows[header + 1 :], _shape(rows[header + 1 :] + rows[header : header + 1])[1]
                unnamed = any(any(row[len(rows[header]) :]) for row in below)
                return separator, rows, len(rows[header]) if width <= last_name or unnamed else width, header
    return None


def _likeliest_split(splits: dict[str, Rows], lines: list[str]) -> tuple[str, Rows, int]:
    """Return the separator that gives most rows one width, the rows and that width."""
    if 2 * sum(bool(_NUMBER.fullmatch(line.strip())) and "," not in line for line in lines) >= len(lines):
        return ",", [[line.strip()] for line in lines], 1
    shapes = {separator: _shape(rows) for separator, rows in splits.items()}
    separator = max(SEPARATORS, key=lambda separator: shapes[separator][0] * (0.1 if separator == " " else 1))
    return separator, splits[separator], shapes[separator][1]


def _header_above_numbers(rows: Rows, width: int, commented: list[bool]) -> tuple[int | None, int]:
    """Return the index of the header, which may be of another width than the rows, and of the first row."""
    filled = [sum(map(bool, row)) if len(row) >= width - 1 and not any(row[width:]) else 0 for row in rows]
    numeric = [any(map(_NUMBER.fullmatch, row)) for row in rows]
    starts = (line for line, row in enumerate(rows) if numeric[line] and not commented[line] and len(row) == width)
    first = next((line for line in starts if 2 * filled[line] > max(filled) or line + 1 == len(rows)), len(rows))
    # A header may number some of its columns, as anchors are often numbered, so it can pass for the first row.
    if first + 1 < len(rows) and _looks_like_header(rows[first], rows[first + 1 :]):
        numeric[first], first = False, first + 1
    worded = [line for line in range(first) if not numeric[line]]
    if headers := [line for line in worded if filled[line] >= max(min(2, width), max(filled) - 1)]:
        header = max(headers, key=filled.__getitem__)
        return header, header + 1
    names = {line: sum(map(bool, rows[line])) for line in worded if any(rows[line])}
    misfit = max(names, default=None)
    unlike = misfit is not None and 2 * names[misfit] > max(width, 2) and not filled[misfit]
    return (misfit if unlike else None), first


def _fits(header: list[str], below: Rows, width: int) -> bool:
    """Whether each name surely stands over its column.

    A last column may lack a name, unless the first numbers the rows: R writes no cell for that one in the header.
    """
    if len(header) != width - 1:
        return len(header) >= width and not any(header[width:])
    rows = [row for row in below if len(row) == width]
    numbered = len(rows) > 1 and all(row[0] == str(number) for number, row in enumerate(rows, 1))
    return not (numbered and any(row[-1] for row in rows))


def _shape(rows: Rows) -> tuple[int, int]:
    """Return how many rows have the commonest width above one, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _looks_like_header(row: list[str], below: Rows) -> bool:
    """Whether a row has a word above a column of numbers or dates. A hex id, or a word for "missing", is no word."""
    below = [other for other in below if len(other) == len(row) and any(other)]
    return len(below) > 0 and any(
        re.fullmatch(r"(?i)(?!(nan?|null|none|inf|[a-f]+)$)[a-z][a-z_ ()]*", cell)
        and all(_NUMBER.match(other[column]) for other in below)
        for column, cell in enumerate(row)
    )
