"""Draws from tabulated discrete distributions."""

from .jit import entry
from .tables import Table


@entry
def invert(uniforms: Table, cumulative: Table, guides: Table, offsets: Table) -> None:
    """Replace each uniform number by its quantile in its column's stretch of ``cumulative``, plus the column's offset.

    ``guides[column]`` says where to start looking, for each of its equal parts of the unit interval.
    """
    parts = guides.shape[1]
    for row in uniforms:
        for column in range(len(row)):
            k = guides[column, int(row[column] * parts)]
            while cumulative[k] <= row[column]:
                k += 1
            row[column] = k + offsets[column]
