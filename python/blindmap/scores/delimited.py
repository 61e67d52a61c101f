"""CSV and TSV, as programs write them and as spreadsheets save them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from blindmap.data.inputs.arrow import to_labels
from blindmap.errors import InputError
from blindmap.files.delimited import TextRow, find_header, read_rows
from blindmap.labels import Labels, folded, spelling
from blindmap.reals import FLOAT64_EXACT, as_reals
from blindmap.scores.decimal_marks import MARKS, are_ambiguous, are_numbers, as_floats, marks_shown
from blindmap.scores.table import ScoreTable

# So many rows tell numbers from text.
ROWS_SAMPLED = 200
MINUS = "\N{MINUS SIGN}"
_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none)$"
# How a list, array or tensor of one number prints: [0.5], tensor(0.5, grad_fn=<Sum>), np.float32(0.5).
_WRAPPED = r"^(?:[A-Za-z][\w.]*\(|\[)[\[\s]*([^\s,\[\]()]+)[\]\s]*(?:,\s*\w+=.*)?[\])]$"
_LIKE_A_NUMBER = re.compile(rf"(?i)[-+({MINUS}']?([.,]?\d[-+\d.,e\s'%)]*|inf|infinity|nan)")


class DelimitedTable(ScoreTable):
    def __init__(self, path: Path, class_column: str) -> None:
        self.path = path
        self._delimiter, (self._header_line, header) = find_header(
            path, lambda cells: folded(class_column) in map(folded, cells)
        )
        self._header = [spelling(name) for name in header]
        sample = [cells for _, cells in islice(self._records(), ROWS_SAMPLED)]
        if not sample:
            raise InputError(f"{path} has a header and no events.")
        columns = ([row[at].strip() for row in sample if at < len(row)] for at in range(len(header)))
        self._sampled = {at: cells for at, cells in enumerate(columns) if _is_numeric(cells)}
        super().__init__(path, self._header, [self._header[at] for at in self._sampled])

    def _records(self) -> Iterator[TextRow]:
        return read_rows(self.path, self._delimiter, after=self._header_line)

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None)).line}"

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
        with suppress(pa.ArrowInvalid):
            plain = written.cast(pa.float64())
            if (pc.max(pc.abs(plain)).as_py() or 0) >= FLOAT64_EXACT:
                with suppress(pa.ArrowInvalid):
                    whole = written.cast(pa.int64() if pc.min(plain).as_py() < 0 else pa.uint64())
                    return as_reals(whole.to_numpy(), f"{self.path}: {name!r}")
            if self._marks_sampled == {"."} or not pc.any(are_ambiguous(written)).as_py():
                return plain.to_numpy()
        text = _bare(written)
        marks = marks_shown(text)
        if (row := pc.index(are_ambiguous(text), True).as_py()) >= 0:
            marks = (marks | self._marks_sampled) or self._marks_anywhere or self._mark_by_custom(text)
            if len(marks) != 1:
                shown = "mixes decimal points and commas" if marks else "does not show which"
                kind = "comma" if "," in text[row].as_py() else "point"
                problem = f"could have a decimal {kind} or a thousands mark, and the file {shown}"
                raise self._unreadable(name, written, row, problem)
        mark = "," if marks == {","} else "."
        if (row := pc.index(are_numbers(text, mark), False).as_py()) >= 0:
            raise self._unreadable(name, written, row, "is not a number")
        return as_floats(text, mark).to_numpy()

    @cached_property
    def _marks_sampled(self) -> set[str]:
        return marks_shown(pa.array(chain.from_iterable(self._sampled.values()), pa.string()))

    @cached_property
    def _marks_anywhere(self) -> set[str]:
        return {mark for column in self._parse(list(self._sampled)) for mark in marks_shown(_bare(column))}

    def _mark_by_custom(self, text: pa.ChunkedArray) -> set[str]:
        """Commas separate cells where the point is the decimal mark, and semicolons where the comma is."""
        used = {mark for mark in MARKS if pc.any(pc.match_substring(text, mark)).as_py()}
        return used if (self._delimiter, used) in ((",", {"."}), (";", {","})) else set()

    def _unreadable(self, name: str, written: pa.ChunkedArray, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.path}, {self._place(row)}: {written[row].as_py()[:40]!r} in {name!r} {problem}. "
            "Write numbers like 1234.5 between commas, with no thousands marks and no units."
        )


def _bare(written: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without brackets, and with one spelling of the minus sign and of a missing value."""
    unwrapped = pc.replace_substring_regex(written, _WRAPPED, r"\1")
    return pc.replace_substring_regex(pc.replace_substring(unwrapped, MINUS, "-"), _MISSING, "nan")


def _is_numeric(cells: list[str]) -> bool:
    """A few numbers are enough, so that a score column with bad cells is refused and not passed over."""
    filled = [re.sub(_WRAPPED, r"\1", cell) for cell in cells if not re.match(_MISSING, cell)]
    return 4 * sum(_LIKE_A_NUMBER.fullmatch(cell) is not None for cell in filled) >= len(filled)
