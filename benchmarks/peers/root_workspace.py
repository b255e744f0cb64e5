"""A HistFactory JSON workspace as a RooWorkspace, built in memory by ROOT's own HistFactory."""

import re
from collections.abc import Sequence

import ROOT

HistFactory = ROOT.RooStats.HistFactory


def build(workspace: dict) -> ROOT.RooWorkspace:
    """The first measurement's model and data."""
    config = workspace["measurements"][0]["config"]
    settings = {entry["name"]: entry for entry in config["parameters"]}
    observations = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    measurement = HistFactory.Measurement("measurement")
    measurement.SetPOI(_identifier(config["poi"]))
    measurement.SetLumi(1.0)
    measurement.SetLumiRelErr(settings.get("lumi", {}).get("sigmas", [0.1])[0])
    for entry in workspace["channels"]:
        channel = HistFactory.Channel(_identifier(entry["name"]))
        channel.SetData(_histogram(observations[entry["name"]]))
        channel.SetStatErrorConfig(0.0, "Gaussian")
        for sample in entry["samples"]:
            channel.AddSample(_sample(sample, settings))
        measurement.AddChannel(channel)
    built = HistFactory.HistoToWorkspaceFactoryFast.MakeCombinedModel(measurement)
    for name, entry in (settings | {"lumi": settings.get("lumi", {"fixed": True})}).items():
        pattern = "Lumi" if name == "lumi" else f"(alpha_)?{_identifier(name)}|gamma_{_identifier(name)}_bin_[0-9]+"
        for variable in built.allVars():
            if entry.get("fixed") and re.fullmatch(pattern, variable.GetName()):
                variable.setConstant(True)
    return built


def _identifier(name: str) -> str:
    return re.sub(r"\W", lambda match: f"_{ord(match[0])}_", name)


def _histogram(values: Sequence[float], errors: Sequence[float] = ()) -> ROOT.TH1D:
    histogram = ROOT.TH1D("histogram", "", len(values), 0, len(values))
    histogram.SetDirectory(ROOT.nullptr)
    ROOT.SetOwnership(histogram, False)
    for index, value in enumerate(values):
        histogram.SetBinContent(index + 1, value)
        histogram.SetBinError(index + 1, errors[index] if errors else 0.0)
    return histogram


def _sample(entry: dict, settings: dict) -> HistFactory.Sample:
    data = {modifier["type"]: modifier["data"] for modifier in entry["modifiers"]}
    sample = HistFactory.Sample(_identifier(entry["name"]))
    sample.SetHisto(_histogram(entry["data"], data.get("staterror", ())))
    sample.SetNormalizeByTheory("lumi" in data)
    for modifier in entry["modifiers"]:
        name, values = _identifier(modifier["name"]), modifier["data"]
        match modifier["type"]:
            case "normfactor":
                own = settings.get(modifier["name"], {})
                sample.AddNormFactor(name, own.get("inits", [1.0])[0], *own.get("bounds", [[0.0, 10.0]])[0])
            case "normsys":
                sample.AddOverallSys(name, values["lo"], values["hi"])
            case "histosys":
                shape = HistFactory.HistoSys()
                shape.SetName(name)
                shape.SetHistoLow(_histogram(values["lo_data"]))
                shape.SetHistoHigh(_histogram(values["hi_data"]))
                sample.AddHistoSys(shape)
            case "shapesys":
                shape = HistFactory.ShapeSys()
                shape.SetName(name)
                shape.SetConstraintType(HistFactory.Constraint.Poisson)
                shape.SetErrorHist(
                    _histogram([e / y if y > 0 else 0.0 for e, y in zip(values, entry["data"], strict=True)])
                )
                sample.AddShapeSys(shape)
            case "shapefactor":
                sample.AddShapeFactor(name)
            case "staterror":
                sample.ActivateStatError()
    return sample
