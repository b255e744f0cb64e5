"""One channel file, with the histograms that it points to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...model import BinFactors, Channel, Effect, Parameter, Rate, Sample, Scale, Shape
from ...model.names import listing
from ..root_conventions import FREE_BOUNDS, gamma, gamma_names, relative_errors
from ..root_files import Histogram, RootFile, open_root_file
from .elements import Element
from .measurement import LUMINOSITY, Measurement

_CONSTRAINTS = {"Gaussian": "gaussian", "Gauss": "gaussian", "Poisson": "poisson", "Pois": "poisson"}


class ChannelReader:
    """Reads a ``Channel`` element, and enters its parameters in the measurement."""

    def __init__(self, element: Element, measurement: Measurement, folders: Sequence[Path]) -> None:
        self.element = element
        self.measurement = measurement
        self.folders = folders
        self.files: dict[str, RootFile] = {}
        self.name = element.string("Name")
        observed = [data for data in element.all("Data") if "Name" not in data.attributes] or element.all("Data")
        if len(observed) != 1:
            raise element.error(f"needs one Data element for the observed counts, but has {len(observed)}")
        self.data = self._read(observed[0])
        self.shape = [len(axis) - 1 for axis in self.data.edges]
        self.stat_names = gamma_names(f"stat_{self.name}", self.shape)
        self.stat_terms: list[tuple[Floats, Floats]] = []

    def channel(self) -> Channel:
        """The channel. More than two axes are flattened into one."""
        samples = tuple(map(self._sample, self.element.all("Sample")))
        if self.stat_terms:
            self._define_stat_errors()
        return Channel(self.name, self.data.values, samples, self.data.edges if len(self.shape) < 3 else ())

    def _sample(self, element: Element) -> Sample:
        nominal = self._template(element)
        effects: list[Effect] = [Scale(LUMINOSITY)]
        if len(element.all("StatError")) > 1:
            raise element.error("has more than one StatError")
        for child in element.children:
            if effect := self._effect(child, nominal):
                effects.append(effect)
        return Sample(element.string("Name"), nominal.values, tuple(effects), floor=bool(element.all("HistoSys")))

    def _effect(self, element: Element, nominal: Histogram) -> Effect | None:
        measurement = self.measurement
        if element.tag == "StatError":
            return self._stat_error(element, nominal) if element.flag("Activate") else None
        name = element.string("Name")
        if element.tag == "NormFactor":
            if element.flag("Const"):
                measurement.note(element, "Const has no effect here, as in ROOT; hold it with a ParamSetting")
            bounds = element.number("Low", 0.0), element.number("High", 10.0)
            return Scale(measurement.define(Parameter(name, element.number("Val", 1.0), bounds), element))
        if element.tag == "OverallSys":
            variable = measurement.rate_variable(element)
            return Rate(variable, element.number("High"), element.number("Low")) if variable else None
        if element.tag == "HistoSys":
            up, down = (self._template(element, side).values for side in ("High", "Low"))
            return Shape(measurement.alpha(element), up, down)
        names = gamma_names(name, self.shape)
        if element.tag == "ShapeSys":
            kind = element.choice("ConstraintType", _CONSTRAINTS, "Gaussian")
            sigmas = self._errors(element).tolist()
            parameters = [gamma(name, sigma, kind) for name, sigma in zip(names, sigmas, strict=True)]
        else:
            starts = self._template(element).values if "HistoName" in element.attributes else np.ones(len(names))
            free = Parameter("", bounds=FREE_BOUNDS, fixed=element.flag("Const"))
            parameters = [replace(free, name=n, value=v) for n, v in zip(names, starts.tolist(), strict=True)]
        return BinFactors(tuple(measurement.define(parameter, element) for parameter in parameters))

    def _stat_error(self, element: Element, nominal: Histogram) -> BinFactors:
        if element.attributes.get("HistoName"):
            variances = (self._errors(element) * nominal.values) ** 2
        else:
            variances = np.abs(nominal.values if nominal.variances is None else nominal.variances)
        if not np.isfinite(variances).all():
            raise element.error("the sample's errors are not all finite")
        self.stat_terms.append((nominal.values, variances))
        return BinFactors(self.stat_names)

    def _define_stat_errors(self) -> None:
        config = (self.element.all("StatErrorConfig") or [replace(self.element, attributes={})])[-1]
        kind = config.choice("ConstraintType", _CONSTRAINTS, "Poisson")
        threshold = config.number("RelErrorThreshold", 0.05)
        held = []
        for index, sigma in enumerate(relative_errors(*np.sum(self.stat_terms, axis=0)).tolist()):
            parameter = gamma(self.stat_names[index], sigma, kind, threshold)
            self.measurement.define(parameter, self.element)
            if parameter.fixed and sigma:
                held.append(str(index))
        if held:
            cause = f"Monte Carlo errors below RelErrorThreshold ({threshold:g}) are left out, as in ROOT"
            self.measurement.note(self.element, f"{cause}, in bins {listing(held)}")

    def _errors(self, element: Element) -> Floats:
        """A histogram of relative errors."""
        errors = self._template(element).values
        if not (np.isfinite(errors) & (errors >= 0)).all():
            raise element.error("its histogram of relative errors has bins that are negative or not finite")
        return errors

    def _template(self, element: Element, side: str = "") -> Histogram:
        histogram = self._read(element, side)
        shape = [len(axis) - 1 for axis in histogram.edges]
        if shape != self.shape:
            own, wanted = (" x ".join(map(str, sizes)) for sizes in (shape, self.shape))
            raise element.error(f"the histogram has {own} bins, but the channel's data have {wanted}")
        return histogram

    def _read(self, element: Element, side: str = "") -> Histogram:
        file = element.attributes.get(f"HistoFile{side}") or element.inherited("InputFile")
        folder = element.attributes.get(f"HistoPath{side}", element.inherited("HistoPath"))
        name = element.string(f"HistoName{side}")
        if not file:
            raise element.error("neither it nor its channel has an InputFile")
        try:
            if file not in self.files:
                self.files[file] = open_root_file(file, self.folders)
            return self.files[file].histogram(f"{folder}/{name}")
        except InputError as error:
            raise element.error(str(error)) from None
