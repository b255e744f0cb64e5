"""The keys of the model file. The published JSON Schema is made from these classes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationInfo, model_validator

from ...model.effects import Morph, RateInterpolation, ShapeInterpolation
from ...model.names import suggestion
from ...model.parameters import Treatment
from .contents import Contents, read_contents, read_edges

FORMAT = 1

Prior: TypeAlias = Literal["gaussian", "log-normal", "gamma", "uniform", "flat"]

_KEY_SPELLINGS = {"center": "centre", "mean": "centre", "normalize": "normalise"}
_WORD_SPELLINGS = {"code4": "exponential", "normal": "gaussian", "free": "flat"}


class KeyFault(ValueError):
    """A fault at one key of a mapping."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def _word(choices: Any) -> BeforeValidator:
    """Accept one of the words in any letter case, with or without its hyphen."""
    words = {word.lower().replace("-", ""): word for word in get_args(choices)}

    def choose(given: Any) -> str:
        typed = str(given).lower().replace("-", "").replace("_", "")
        if word := words.get(_WORD_SPELLINGS.get(typed, typed)):
            return str(word)
        raise ValueError(f"'{given}' is not one of {', '.join(get_args(choices))}")

    return BeforeValidator(choose)


def _one_or_more(kind: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda x: x if isinstance(x, list | tuple) else [x], json_schema_input_type=kind | list[kind]
    )


def _entries(kind: Any, short: Any, key: str, advice: str) -> BeforeValidator:
    """One entry, a list of entries, or for short the value of its main key alone."""

    def expand(given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return [given if isinstance(given, Mapping) else {key: given}]
        if not all(isinstance(item, Mapping) for item in given):
            raise ValueError(f"a list is ambiguous here; write {advice}")
        return given

    return BeforeValidator(expand, json_schema_input_type=short | kind | list[kind])


def _short_for(kind: Any, short: Any, key: str) -> BeforeValidator:
    return BeforeValidator(lambda x: x if isinstance(x, Mapping) else {key: x}, json_schema_input_type=kind | short)


def _contents(given: Any, info: ValidationInfo) -> Contents:
    return read_contents(given, info.context)  # type: ignore[arg-type]


def _errors(given: Any, info: ValidationInfo) -> Contents | bool:
    return given if isinstance(given, bool) else _contents(given, info)


_Typed: TypeAlias = list[float] | list[list[float]] | float | str
Bins = Annotated[Contents, PlainValidator(_contents, json_schema_input_type=_Typed)]
Errors = Annotated[Contents | bool, PlainValidator(_errors, json_schema_input_type=_Typed | bool)]
Edges = Annotated[tuple[Any, ...], PlainValidator(read_edges, json_schema_input_type=list[float] | list[list[float]])]
Names = Annotated[list[str], _one_or_more(str)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Entry(BaseModel):
    """A mapping with known keys, in any letter case."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields, known = cls.model_fields, {}
        for typed, value in given.items():
            key = str(typed).lower().replace("-", "_")
            key = _KEY_SPELLINGS.get(key, key)
            if key not in fields and typed != "$schema":
                raise KeyFault(str(typed), f"unknown key{suggestion(key, fields)}")
            if key in known:
                raise KeyFault(typed, "appears twice")
            if value is None and key in ("nuisances", "formulas", "rate", "shape"):
                continue  # All its entries are commented out.
            if value is None and key != "poi":
                raise KeyFault(typed, "has no value")
            if key in fields:
                known[key] = value
        return known


class NuisanceEntry(_Entry):
    """A parameter. The defaults are 1 and [0, inf) for a factor, and 0 and no bounds for a rate or shape."""

    prior: Annotated[Prior, _word(Prior)] | None = Field(None, description="gaussian, unless this is the poi")
    centre: Finite | None = Field(None, description="Of a gaussian or gamma prior")
    median: Positive | None = Field(None, description="Of a log-normal prior")
    sigma: Positive | None = Field(None, description="The width; for log-normal, that of the logarithm")
    sigma_below: Positive | None = Field(None, description="A Gaussian's width below its centre, if that differs")
    count: Annotated[Finite, Field(ge=0)] | None = Field(None, description="The events behind a gamma prior")
    scale: Positive | None = Field(None, description="The events expected for each unit of a gamma parameter")
    prior_events: Finite | None = Field(None, description="The gamma density's shape, less the count")
    value: Finite | None = Field(None, description="The nominal value")
    bounds: tuple[float | None, float | None] | None = Field(None, description="Low and high; null for none")
    fixed: bool = False
    treatment: Annotated[Treatment, _word(Treatment)] | None = None
    groups: Names = []


class RateEntry(_Entry):
    """Fractional changes of the yield at +1 and -1 sigma, or the multipliers themselves."""

    size: Annotated[Finite, Field(gt=-1)] | None = Field(None, description="Multiplies by (1 + size) ** theta")
    up: Finite | None = None
    down: Finite | None = None
    up_factor: Finite | None = None
    down_factor: Finite | None = None
    interpolation: Annotated[RateInterpolation, _word(RateInterpolation)] = "exponential"


class ShapeEntry(_Entry):
    """Whole templates at up_at and down_at sigma. A missing side has no effect."""

    up: Bins | None = None
    down: Bins | None = None
    morph: Annotated[Morph, _word(Morph)] = "vertical"
    interpolation: Annotated[ShapeInterpolation, _word(ShapeInterpolation)] = "code4p"
    up_at: Positive = 1.0
    down_at: Annotated[Finite, Field(lt=0)] = -1.0
    smoothing: Positive | None = Field(None, description="How far from zero code4p joins the two sides")


class BinFactorsEntry(_Entry):
    """One parameter for each bin: a list with null for none, or NAME for NAME[0], NAME[1] and so on."""

    parameters: list[str | None] | str


class BinErrorsEntry(BinFactorsEntry):
    """Adds to each bin its parameter times its error."""

    errors: Bins


_Rates = Annotated[list[RateEntry], _entries(RateEntry, float, "size", "one number, or {up: 0.2, down: -0.1}")]
_BinFactors = Annotated[list[BinFactorsEntry], _entries(BinFactorsEntry, str, "parameters", "{parameters: [a, b]}")]


class SampleEntry(_Entry):
    """One process. It has either yields or mc_counts."""

    signal: bool = Field(False, description="Whether the signal strength multiplies it")
    yields: Bins | None = None
    errors: Errors = Field(False, description="Monte Carlo errors of the yields; true for the histogram's own")
    mc_counts: Bins | None = Field(None, description="Unweighted Monte Carlo events")
    weight: Positive = Field(1.0, description="Multiplies the yields or counts, their errors and their templates")
    scale: Names = Field([], description="Parameters or formulas that multiply it")
    rate: dict[str, _Rates] = {}
    shape: dict[str, Annotated[list[ShapeEntry], _one_or_more(ShapeEntry)]] = {}
    bin_factors: _BinFactors = []
    bin_errors: Annotated[list[BinErrorsEntry], _one_or_more(BinErrorsEntry)] = []
    floor: bool = Field(False, description="Stop morphed bins at zero")
    normalise: bool = Field(False, description="Scale the morphed template back to the nominal total")


_Statistics: TypeAlias = Literal["full", "light"]


class ChannelEntry(_Entry):
    """One histogram of observed counts, and the samples that predict it."""

    edges: Edges = Field((), description="The bins' edges, or a list of them for each of two axes")
    observed: Bins
    mc_statistics: Annotated[_Statistics, _word(_Statistics)] = Field(
        "full", description="One parameter for each sample and bin, or one for each bin"
    )
    samples: dict[str, Annotated[SampleEntry, _short_for(SampleEntry, _Typed, "yields")]]


_Nuisance = Annotated[NuisanceEntry, _short_for(NuisanceEntry, Prior, "prior")]


class ModelEntry(_Entry):
    """A binned search for fivesigma."""

    model_config = ConfigDict(title="fivesigma model file")

    format: int = Field(FORMAT, ge=1, le=FORMAT)
    poi: str | None = Field("mu", description="The signal strength under test")
    nuisances: dict[str, _Nuisance] = {}
    formulas: dict[str, str] = {}
    channels: dict[str, ChannelEntry]


def json_schema() -> dict[str, Any]:
    """The JSON Schema of the model file, in its standard spelling."""
    schema = ModelEntry.model_json_schema()
    for entry in schema["$defs"].values():
        for field in entry["properties"].values():
            if field.get("default", ...) is None:  # An optional key is left out; it cannot be null.
                del field["default"]
                field["anyOf"].remove({"type": "null"})
    schema["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
