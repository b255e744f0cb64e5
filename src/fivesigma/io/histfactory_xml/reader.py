"""The top file of a HistFactory configuration as a ``Model``."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...model import Model
from ...model.names import listing, suggestion
from ..root_files import locate
from ..text import PathLike
from .channel import ChannelReader
from .elements import Element, read_elements
from .measurement import LUMINOSITY, Measurement


def read_xml(path: PathLike, measurement: str | None = None) -> Model:
    """The model of the named measurement, or of the first. Parameters have ROOT's names, such as ``alpha_jes``."""
    top = read_elements(Path(path))
    if top.tag != "Combination":
        raise top.error("this file holds one channel; name the top file, which has the Combination")
    chosen = Measurement(_measurement(top, measurement), top.all("Function"))
    folders = _folders(Path(path), top)
    elements = list(_channels(top, folders))
    with np.errstate(all="ignore"):  # What overflows is refused, with its place, when the model is built.
        channels = tuple(ChannelReader(element, chosen, folders).channel() for element in elements)
    poi = chosen.finish()
    samples = [sample for element in elements for sample in element.all("Sample")]
    exempt = dict.fromkeys(sample.string("Name") for sample in samples if not sample.flag("NormalizeByTheory", True))
    if exempt and not chosen.parameters[LUMINOSITY].fixed:
        chosen.note(chosen.element, f"Lumi scales {listing(exempt)} too, as in ROOT, despite NormalizeByTheory")
    parameters, formulas = tuple(chosen.parameters.values()), tuple(chosen.formulas.values())
    return Model(channels, parameters, formulas, poi, os.fspath(path), tuple(dict.fromkeys(chosen.notes)))


def _measurement(top: Element, name: str | None) -> Element:
    measurements = {element.string("Name"): element for element in top.all("Measurement")}
    if not measurements:
        raise top.error("has no Measurement")
    if name is not None and name not in measurements:
        raise top.error(f"no Measurement is named '{name}'{suggestion(name, measurements)}")
    return measurements[name or next(iter(measurements))]


def _folders(path: Path, top: Element) -> list[Path]:
    """Where relative paths may start. ROOT takes the folder that it runs in, which the first ``Input`` gives away."""
    candidates = [path.parent, *Path(os.path.abspath(path)).parents[1:], Path()]
    first = next((element.text for element in top.all("Input")), "")
    start = next((folder for folder in candidates if os.path.isfile(folder / first)), path.parent)
    return [start, path.parent, Path()] if not os.path.isabs(first) else [path.parent, Path(), *candidates]


def _channels(top: Element, folders: list[Path]) -> Iterator[Element]:
    names = set()
    for element in top.all("Input"):
        path = locate(element.text, folders)
        if not os.path.isfile(path):
            raise element.error(
                f"there is no file {element.text!r} beside this one, above it, or in the current folder"
            )
        channel = read_elements(path)
        if channel.tag != "Channel":
            raise element.error(f"{element.text!r} is not a channel file")
        if channel.string("Name") in names:
            raise element.error(f"channel '{channel.string('Name')}' appears twice")
        names.add(channel.string("Name"))
        yield channel
