"""Results as pandas data frames."""

from collections.abc import Mapping, Sequence
from typing import Any

from blindmap.errors import MissingToolError
from blindmap.labels import find


def pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise MissingToolError(
            "Data frames need pandas, which the light install leaves out. Install it."
        ) from None
    return pandas


def tables_in(document: Mapping[str, Any]) -> dict[str, Sequence[Mapping[str, Any]]]:
    """Its lists of records, by their keys."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    return {key: value for key, value in lists.items() if all(isinstance(each, dict) for each in value)}


def data_frame(tables: Mapping[str, Sequence[Mapping[str, Any]]], name: str) -> Any:
    """An interval `x_ci` becomes the columns `x_low` and `x_high`."""

    def flat(record: Mapping[str, Any]) -> dict[str, Any]:
        cells = {}
        for key, value in record.items():
            if key.endswith("_ci"):
                cells[f"{key[:-3]}_low"], cells[f"{key[:-3]}_high"] = value or (None, None)
            else:
                cells[key] = value
        return cells

    return pandas().json_normalize(list(map(flat, tables[find(name, tables, "table")])))
