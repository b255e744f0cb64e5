"""A spectrum, and the rules that its bins obey."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...arrays import Bools, Floats
from ...errors import InputError

MOST_BINS = 5000
EDGE_ROUNDING = 1e-3
"""Two edges within this share of a bin's width are one edge, written with different digits."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Counts in adjoining bins.

    ``columns`` holds the file's other columns by name: the numbers, or the reason why they cannot be used. In a
    ``root_file`` the other histograms take their place.
    """

    edges: Floats
    counts: Floats
    source: str = "spectrum"
    columns: Mapping[str, Floats | str] = field(default_factory=dict, repr=False)
    root_file: str | None = field(default=None, repr=False)

    def bin_name(self, b: int | np.integer) -> str:
        """Names a bin by its edges."""
        return f"{self.edges[b]:.6g} to {self.edges[b + 1]:.6g}"


def checked_edges(low: Floats, high: Floats, counts: Floats, source: str, places: Sequence[str] = ()) -> Floats:
    """The edges of bins that adjoin, rise and hold counts. ``places`` name the rows in messages."""
    if not 0 < len(counts) <= MOST_BINS:
        raise InputError(f"{source}: has {len(counts)} bins, but a spectrum has from 1 to {MOST_BINS}")
    before_low, before_high = np.append(-np.inf, low[:-1]), np.append(low[0], high[:-1])

    def refuse(bad: Bools, cause: str) -> None:
        for b in np.flatnonzero(bad).tolist():
            row = {"low": low, "high": high, "count": counts, "last_low": before_low, "last_high": before_high}
            words = cause.format(**{name: f"{column[b]:.10g}" for name, column in row.items()})
            raise InputError(f"{source}, {places[b] if places else f'bin {b}'}: {words}")

    refuse(
        ~(np.isfinite(low) & np.isfinite(high) & np.isfinite(counts)),
        "{low}, {high} and {count} are not all finite numbers",
    )
    refuse(
        high <= low,
        "the high edge {high} is not above the low edge {low}; the order is low edge, high edge, count",
    )
    refuse(low < before_low, "the edges are not sorted: this bin starts at {low}, the one before at {last_low}")
    slack = EDGE_ROUNDING * np.minimum(high - low, before_high - before_low)
    refuse(low < before_high - slack, "the bins overlap: this one starts at {low}, the one before ends at {last_high}")
    refuse(low > before_high + slack, "there is a gap: this bin starts at {low}, the one before ends at {last_high}")
    refuse(counts < 0, "the count {count} is negative")
    refuse(counts > 1e15, "the count {count} is above the limit of 1e15")
    refuse(
        np.abs(counts - np.round(counts)) > 1e-6 + 1e-12 * counts,
        "the count {count} is not a whole number, so it looks like a density or a weighted sum; give the number of "
        "events in each bin (a density times the bin's width)",
    )
    return np.append(low, high[-1])
