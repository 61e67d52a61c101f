"""CSV and TSV, as programs write them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from blindmap.errors import InputError
from blindmap.labels import Labels, folded, spelling
from blindmap.scores.arrow import to_labels
from blindmap.scores.table import ScoreTable

DELIMITERS = ",;\t|"
# The header is looked for in so many lines, and as many after it tell numbers from text.
LINES_SAMPLED = 200
MINUS = "\N{MINUS SIGN}"
_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none)$"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
# How a list, array or tensor of one number prints: [0.5], tensor(0.5, grad_fn=<Sum>), np.float32(0.5).
_WRAPPED = r"^(?:[A-Za-z][\w.]*\(|\[)[\[\s]*([^\s,\[\]()]+)[\]\s]*(?:,\s*\w+=.*)?[\])]$"
_LIKE_A_NUMBER = re.compile(rf"(?i)[-+({MINUS}']?([.,]?\d[-+\d.,e\s'%)]*|inf|infinity|nan)")


class DelimitedTable(ScoreTable):
    def __init__(self, path: Path, class_column: str) -> None:
        self.path = path
        self._delimiter, self._header_line, header = self._find_header(class_column)
        self._header = [spelling(name) for name in header]
        sample = [cells for _, cells in islice(self._records(), LINES_SAMPLED)]
        if not sample:
            raise InputError(f"{path} has a header and no events.")
        numeric = [name for at, name in enumerate(self._header) if _is_numeric([r[at:][:1] for r in sample])]
        super().__init__(path, self._header, numeric)

    def _lines(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of its last line."""
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as text:
                rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
                yield from ((rows.line_num, cells) for cells in rows if "".join(cells).strip())
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        return (row for row in self._lines(self._delimiter) if row[0] > self._header_line)

    def _find_header(self, class_column: str) -> tuple[str, int, list[str]]:
        """The fullest row that names the class column or, to list what there is, the first fullest row."""
        rows = [(d, *row) for d in DELIMITERS for row in islice(self._lines(d), LINES_SAMPLED)]
        if not rows:
            raise InputError(f"{self.path} is empty.")
        naming = [row for row in rows if folded(class_column) in map(folded, row[2])]
        return max(naming or rows, key=lambda row: (sum(map(bool, row[2])) + (not row[2][0]), -row[1]))

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def _parse(self, positions: list[int]) -> list[pa.ChunkedArray]:
        def skip_blank(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.strip(f" \t{self._delimiter}") else "skip"

        keys = [str(at) for at in range(len(self._header))]
        try:
            table = pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(skip_rows=self._header_line, column_names=keys, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=skip_blank
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=[keys[at] for at in positions],
                    column_types=dict.fromkeys(keys, pa.string()),
                ),
            )
        except pa.ArrowInvalid:
            for line, cells in self._records():
                if len(cells) != len(keys):
                    raise InputError(
                        f"{self.path}: line {line} has {len(cells)} values, but the header on line "
                        f"{self._header_line} has {len(keys)}. It reads {self._delimiter.join(cells)[:80]!r}."
                    ) from None
            raise
        # A quote after a space is not a quote to the parser.
        return [pc.utf8_trim(column, ' \t"\N{NO-BREAK SPACE}') for column in table.columns]

    def _text(self, name: str) -> pa.ChunkedArray:
        (column,) = self._parse([self._header.index(name)])
        if pc.any(pc.equal(column, "")).as_py():
            # A row is blank, and no event, only if all its other cells are empty too.
            cells = self._parse(list(range(len(self._header))))
            column = column.filter(pc.not_equal(pc.binary_join_element_wise(*cells, ""), ""))
        return column

    def _read_labels(self, name: str) -> Labels:
        return to_labels(self._text(name).chunks)

    def _read_numbers(self, name: str) -> np.ndarray:
        written = self._text(name)
        try:
            return written.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            bare = pc.replace_substring_regex(written, _WRAPPED, r"\1")
            text = pc.replace_substring_regex(pc.replace_substring(bare, MINUS, "-"), _MISSING, "nan")
        text = _without_thousands(text)
        with_comma = text.filter(pc.match_substring(text, ","))
        if len(with_comma) and not pc.any(pc.match_substring(text, ".")).as_py():
            grouped = pc.all(pc.match_substring_regex(with_comma, r"^[+-]?[1-9]\d{0,2},\d{3}$")).as_py()
            # Semicolons are what spreadsheets write where the comma is the decimal mark.
            if grouped and self._delimiter != ";":
                row = pc.index(text, with_comma[0]).as_py()
                raise self._unreadable(name, written, row, "could have a decimal comma or a thousands mark")
            text = pc.replace_substring(text, ",", ".")
        if (row := pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()) >= 0:
            raise self._unreadable(name, written, row, "is not a number")
        return text.cast(pa.float64()).to_numpy()

    def _unreadable(self, name: str, written: pa.ChunkedArray, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.path}, {self._place(row)}: {written[row].as_py()[:40]!r} in {name!r} {problem}. "
            "Write numbers like 1234.5, with one kind of decimal mark and no units."
        )


def _without_thousands(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Drop thousands marks, if a number with both marks shows which is which and all others agree."""
    for thousands, decimal in (
        (",", "."),
        (".", ","),
        (" \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", ".,"),
    ):
        marked = text.filter(pc.match_substring_regex(text, f"[{thousands}]"))
        grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d+)?$"
        both = pc.any(pc.match_substring_regex(marked, f"[{decimal}]")).as_py()
        if both and pc.all(pc.match_substring_regex(marked, grouped)).as_py():
            return pc.replace_substring_regex(text, f"[{thousands}]", "")
    return text


def _is_numeric(cells: list[list[str]]) -> bool:
    """A few numbers are enough, so that a score column with bad cells is refused and not passed over."""
    filled = [
        re.sub(_WRAPPED, r"\1", cell[0].strip())
        for cell in cells
        if cell and not re.match(_MISSING, cell[0].strip())
    ]
    return 4 * sum(_LIKE_A_NUMBER.fullmatch(cell) is not None for cell in filled) >= len(filled)
