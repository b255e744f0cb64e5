"""Limits, scans and grids as CSV files and HEPData tables."""

import csv
import io
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import InputError
from ..inference.asymptotics import BANDS
from ..inference.diagnostics import Scan
from ..inference.grid.results import Grid
from ..inference.limit_results import Limit, percent
from ..io.writing import write_file
from ..result import Result
from .files import check_export
from .text import printable

FORMULA_STARTS = ("=", "+", "-", "@")


class Column(NamedTuple):
    """A dependent variable. ``errors`` are from Monte Carlo, and ``bands`` are each row's five expected values."""

    key: str
    title: str
    values: Sequence[Any]
    errors: Sequence[Any] = ()
    bands: Sequence[Sequence[float]] = ()


class Sheet(NamedTuple):
    """The independent variables by name, the dependent ones, and what holds for them all."""

    places: Sequence[tuple[str, Sequence[Any]]]
    columns: Sequence[Column]
    qualifiers: Mapping[str, Any]


def export(result: Result | Mapping[Any, Limit], path: str | os.PathLike[str], *, label: str = "point") -> None:
    """Write a limit, a scan or a grid as CSV (``.csv``) or as a HEPData table (``.yaml``).

    Several limits go in one table as a mapping, whose keys are the values of ``label``, such as a mass.
    """
    suffix = check_export(path)
    if isinstance(result, Limit):
        sheet = _limits({result.poi: result}, "parameter")
    elif isinstance(result, Mapping) and result and all(isinstance(one, Limit) for one in result.values()):
        sheet = _limits(result, label)
    elif isinstance(result, Scan):
        rises = (
            ("rise", "-2 Delta ln L", result.rise),
            ("rise_frozen", "-2 Delta ln L, others held", result.rise_frozen),
        )
        columns = [Column(key, title, values.tolist()) for key, title, values in rises]
        sheet = Sheet([(result.parameter, result.values.tolist())], columns, {"Method": result.method})
    elif isinstance(result, Grid):
        sheet = _grid(result)
    else:
        raise InputError(f"{path}: only limits, scans and grids can be exported, not a {type(result).__name__}")
    write_file(Path(path), _csv(sheet) if suffix == ".csv" else _hepdata(sheet), force=True)


def _expected(key: str, title: str, bands: Sequence[Sequence[float]], errors: Sequence[Sequence[float]]) -> Column:
    bands, errors = ([row or (math.nan,) * len(BANDS) for row in rows] for rows in (bands, errors))
    return Column(key, title, [row[2] for row in bands], [row[2] for row in errors], bands)


def _limits(limits: Mapping[Any, Limit], label: str) -> Sheet:
    rows = list(limits.values())
    if len({(row.cl, row.method, row.criterion) for row in rows}) > 1:
        raise InputError("the limits of one table need the same level, method and criterion")
    title = f"upper limit on {rows[0].poi}"
    columns = [
        Column("observed", f"Observed {title}", [r.observed for r in rows], [r.observed_error for r in rows]),
        _expected("expected", f"Expected {title}", [r.expected for r in rows], [r.expected_error for r in rows]),
    ]
    method = ", ".join(filter(None, (rows[0].method, rows[0].criterion)))
    return Sheet([(label, list(limits))], columns, {"CL": percent(rows[0].cl), "Method": method})


def _grid(grid: Grid) -> Sheet:
    def of_points(name: str) -> list[Any]:
        return [getattr(point, name) for point in grid.points]

    columns = [
        Column("cls", "Observed CLs", of_points("cls"), of_points("cls_error")),
        _expected("expected", "Expected CLs", of_points("expected"), of_points("expected_error")),
    ]
    if grid.has_limits:
        bands = of_points("expected_limit"), of_points("expected_limit_error")
        columns.append(Column("limit", "Observed upper limit", of_points("limit"), of_points("limit_error")))
        columns.append(_expected("expected_limit", "Expected upper limit", *bands))
    verdicts = [(p.verdict or "not excluded") + ", CLs is an upper bound" * p.is_bound for p in grid.points]
    places = [(label, [values[k] for values in of_points("values")]) for k, label in enumerate(grid.labels)]
    return Sheet(
        [("point", of_points("name")), *places],
        [*columns, Column("verdict", "Verdict", verdicts)],
        {"CL": percent(grid.cl), "Method": grid.method, "Signal strength": grid.mu},
    )


def _csv(sheet: Sheet) -> bytes:
    columns = list(sheet.places)
    for column in sheet.columns:
        columns.append((column.key, column.values))
        columns += [(f"{column.key}_error", column.errors)] if column.errors else []
        names = [f"{column.key}_{'minus' if k < 0 else 'plus'}{abs(k)}" for k in BANDS]
        columns += [
            pair for k, pair in zip(BANDS, zip(names, zip(*column.bands, strict=True), strict=False), strict=False) if k
        ]
    columns += [
        (name.lower().replace(" ", "_"), [value] * len(columns[0][1])) for name, value in sheet.qualifiers.items()
    ]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(zip(*(map(_cell, (name, *values)) for name, values in columns), strict=True))
    # Spreadsheets take a file without a byte-order mark to be in a local encoding.
    return buffer.getvalue().encode("ascii" if buffer.getvalue().isascii() else "utf-8-sig")


def _cell(value: Any) -> Any:
    """A number, nothing for a missing one, or text that a spreadsheet will not take for a formula."""
    if isinstance(value, str):
        text = printable(value)
        return "'" * text.lstrip().startswith(FORMULA_STARTS) + text
    return "" if value is None or value != value else value


def _hepdata(sheet: Sheet) -> bytes:
    document = {
        "independent_variables": [
            {"header": {"name": name}, "values": [{"value": _value(value)} for value in values]}
            for name, values in sheet.places
        ],
        "dependent_variables": [
            {
                "header": {"name": column.title},
                "qualifiers": [{"name": name, "value": _value(value)} for name, value in sheet.qualifiers.items()],
                "values": [_entry(column, row) for row in range(len(column.values))],
            }
            for column in sheet.columns
        ],
    }
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()


def _entry(column: Column, row: int) -> dict[str, Any]:
    value, errors = _value(column.values[row]), []
    if isinstance(value, str):
        return {"value": value}
    for k in (1, 2) if column.bands else ():
        minus, plus = (float(column.bands[row][2 + side] - value) for side in (-k, k))
        if math.isfinite(plus - minus) and plus > minus:
            errors.append({"label": f"{k} s.d.", "asymerror": {"minus": minus, "plus": plus}})
    if column.errors and (error := column.errors[row] or 0) > 0:
        errors.append({"label": "Monte Carlo", "symerror": float(error)})  # type: ignore[dict-item]
    return {"value": value, "errors": errors} if errors else {"value": value}


def _value(value: Any) -> str | float:
    """HEPData has a dash for a number that is missing."""
    if isinstance(value, str | tuple):
        return str(value)
    return float(value) if value is not None and math.isfinite(value) else "-"
