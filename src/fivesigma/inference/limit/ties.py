"""Junk's odd p values: outcomes that tie with the data count in full, until a weak channel splits them."""

from collections.abc import Iterator

from ...sampling import Distribution

HEAVY_TIE = 0.1
"""A tie is worth a note if it holds this share of the tail."""


def tied_share(distribution: Distribution, threshold: float) -> float:
    """The share of a tail that ties with its threshold."""
    return distribution.tie(threshold) / max(distribution.tail(threshold).p, 1e-300)


def about_ties(name: str, share: float) -> Iterator[str]:
    """Say so if outcomes that tie with the data carry much of a tail."""
    if share > HEAVY_TIE:
        yield (
            f"Outcomes that tie with the data hold {share:.0%} of {name}. A weak extra channel would split them, and "
            "could move the answer by more than its own sensitivity suggests."
        )
