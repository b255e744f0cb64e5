"""Loads a model, several, or the signal points of a patchset."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import InputError
from ..model import Model
from .formats import Document, OpenedFile, named_json
from .text import PathLike

if TYPE_CHECKING:
    from .histfactory.reader import SampleCache

Patch: TypeAlias = PathLike | list[dict[str, Any]]
Fixes: TypeAlias = Mapping[str, float | None]


def load(
    path_or_dict: Document,
    *,
    patches: Sequence[Patch] | PathLike = (),
    patchset: Document | None = None,
    point: str | Sequence[float | str] | None = None,
    mass: float | str | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    fix: Fixes | None = None,
) -> Model:
    """Read a model file, HistFactory JSON or XML, HS3 JSON, a Combine datacard, or ``example:NAME``.

    A ``point`` of the ``patchset``, chosen by name or values, is applied first, then the JSON ``patches``. ``mass``
    fills in a datacard's ``$MASS``. ``poi`` and ``fix`` are as for ``Model.with_poi`` and ``Model.fix``.
    """
    file = OpenedFile.open(path_or_dict)
    file.allow(patch=patches or None, patchset=patchset, point=point, mass=mass, measurement=measurement)
    chosen = None
    if patchset is not None:
        chosen = file.patchset(patchset).find(point)
    elif point is not None:
        raise InputError(f"{file.source}: --point needs a --patchset to choose from")
    return _adjusted(file.read(chosen, _read_patches(patches), measurement, mass), poi, fix)


def load_all(paths: Sequence[Document], mass: float | None = None) -> list[Model]:
    """Several models of any formats. The mass goes to the datacards among them."""
    files = [OpenedFile.open(path) for path in paths]
    if not any(file.format == "a datacard" for file in files):
        for file in files:
            file.allow(mass=mass)
    return [file.read(None, [], None, mass) for file in files]


@dataclass(frozen=True)
class SignalPoint:
    """One point of a patchset: its name, its value of each label (masses, say), and the patched model."""

    name: str
    values: tuple[float | str, ...]
    model: Model


class SignalPoints:
    """The points of a patchset, each built when it is asked for. The background is parsed only once."""

    def __init__(
        self,
        path_or_dict: Document,
        patchset: Document,
        *,
        patches: Sequence[Patch] | PathLike = (),
        measurement: str | None = None,
        poi: str | None = None,
        fix: Fixes | None = None,
    ) -> None:
        self._file = OpenedFile.open(path_or_dict)
        self._file.allow(patchset=patchset)
        self._patchset = self._file.patchset(patchset)
        self._patches = _read_patches(patches)
        self._measurement, self._poi, self._fix = measurement, poi, fix
        self._cache: SampleCache = {}
        self.labels: tuple[str, ...] = self._patchset.labels
        self.names: tuple[str, ...] = tuple(self._patchset.patches)
        self.values = {name: patch.values for name, patch in self._patchset.patches.items()}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[SignalPoint]:
        return (self[name] for name in self.names)

    def __getitem__(self, point: str | Sequence[float | str]) -> SignalPoint:
        patch = self._patchset.find(point)
        model = self._file.read(patch, self._patches, self._measurement, cache=self._cache)
        return SignalPoint(patch.name, patch.values, _adjusted(model, self._poi, self._fix))


def _adjusted(model: Model, poi: str | None, fix: Fixes | None) -> Model:
    model = model if poi is None else model.with_poi(poi)
    return model.fix(fix) if fix else model


def _read_patches(patches: Sequence[Patch] | PathLike) -> list[tuple[Any, str]]:
    several = [patches] if isinstance(patches, str | os.PathLike) else patches
    return [named_json(patch, f"patch {index}") for index, patch in enumerate(several)]
