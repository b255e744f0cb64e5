import random
import re
from dataclasses import replace

import numpy as np
import pytest
from root_helpers import histogram, log_densities, write_root, yields

import fivesigma
from fivesigma import InputError
from fivesigma.io.histfactory_xml import read_xml
from fivesigma.model import Poisson

TOP = """\
<!DOCTYPE Combination SYSTEM 'HistFactorySchema.dtd'>
<Combination OutputFilePrefix="out">
  <Function Name="f" Expression="1+0.1*k*TMath::Exp(-m)" Dependents="k[1,0,3],m[2]"/>
  <Input>config/channel.xml</Input>
  <Measurement Name="main" Lumi="2" LumiRelErr="0.05">
    <POI>mu</POI>
    <ParamSetting Val="0.5" Const="True">alpha_held</ParamSetting>
    <ConstraintTerm Type="Uniform" RelativeUncertainty="1">flat</ConstraintTerm>
    <ConstraintTerm Type="LogNormal" RelativeUncertainty="0.2">jes</ConstraintTerm>
  </Measurement>
  <Measurement Name="other" Lumi="1" LumiRelErr="0">
    <POI>n mu</POI>
    <ConstraintTerm Type="Gamma" RelativeUncertainty="0.5">held</ConstraintTerm>
    <ConstraintTerm Type="NoConstraint" RelativeUncertainty="1">flat</ConstraintTerm>
  </Measurement>
</Combination>
"""
CHANNEL = """\
<!DOCTYPE Channel SYSTEM 'HistFactorySchema.dtd'>
<Channel Name="sr" InputFile="a.root" HistoPath="top">
  <Data HistoName="data"/>
  <Sample Name="signal" HistoName="signal">
    <NormFactor Name="mu" Val="1" Low="0" High="5"/>
    <OverallSys Name="held" Low="0.8" High="1.3"/>
  </Sample>
  <Sample Name="top" HistoName="top" InputFile="b.root" HistoPath="sub" NormalizeByTheory="False">
    <StatError Activate="True"/>
    <HistoSys Name="jes" HistoNameHigh="up" HistoNameLow="down"/>
    <OverallSys Name="jes" Low="0.9" High="1.2"/>
    <OverallSys Name="flat" Low="0.9" High="1.2"/>
  </Sample>
  <Sample Name="fakes" HistoName="fakes">
    <StatError Activate="True" HistoName="relative"/>
    <NormFactor Name="f" Val="1" Low="0" High="5"/>
    <NormFactor Name="n" Val="1.2" Low="0" High="5"/>
    <ShapeSys Name="closure" HistoName="relative" ConstraintType="Poisson"/>
    <ShapeFactor Name="free"/>
  </Sample>
</Channel>
"""
POINTS = [
    {},
    {"mu": 2.5, "Lumi": 2.1, "k": 2.5, "n": 0.7, "alpha_flat": 1.5},
    {"alpha_jes": 0.4, "gamma_stat_sr_bin_2": 1.3, "gamma_closure_bin_0": 0.9, "gamma_free_bin_1": 1.6},
    {"alpha_jes": -2.5, "alpha_flat": -0.3},
]
ROOT_RISES = [0.0, 9.56382479, 4.21457331, 5.45993378]
"""The rise of -ln L at those points in ROOT 6.40."""


def write_histograms(folder):
    edges = [[0, 1, 3, 7]]
    first = {"data": [60, 41, 9], "signal": [1, 5, 2], "fakes": [8, 6, 2], "relative": [0.1, 0, 0.3]}
    second = {"top": [20, 10, 1], "up": [23, 9, 3], "down": [18, 12, 0.1]}
    write_root(folder / "a.root", {f"top/{name}": histogram(h, edges=edges) for name, h in first.items()})
    write_root(folder / "b.root", {f"sub/{name}": histogram(h, [1, 0.2, 0.8], edges) for name, h in second.items()})


@pytest.fixture
def read(tmp_path):
    write_histograms(tmp_path)
    (tmp_path / "config").mkdir()

    def read(top=TOP, channel=CHANNEL, measurement=None):
        (tmp_path / "config/top.xml").write_bytes(top.encode())
        (tmp_path / "config/channel.xml").write_bytes(channel.encode())
        return read_xml(tmp_path / "config/top.xml", measurement)

    return read


def test_the_likelihood_is_that_of_root(read):
    model = read()
    assert -log_densities(model, POINTS) == pytest.approx(ROOT_RISES, abs=1e-6)
    held = {"alpha_held", "m", "gamma_closure_bin_1", "gamma_stat_sr_bin_0", "gamma_stat_sr_bin_1"}
    assert {p.name for p in model.parameters if p.fixed} == held
    assert model.channels[0].edges[0].tolist() == [0, 1, 3, 7]
    assert "RelErrorThreshold" in model.notes[0] and "NormalizeByTheory" in model.notes[1]


def test_another_measurement(read):
    model = read(measurement="other")
    assert (model.poi, model.parameter["Lumi"].fixed) == ("n", True)
    assert model.parameter["beta_held"].constraint == Poisson(4, 4) and "alpha_flat" not in model.parameter
    assert yields(model, beta_held=1.5) - yields(model) == pytest.approx([0.3, 1.5, 0.6])
    with pytest.raises(InputError, match="did you mean 'other'"):
        read(measurement="others")


def test_files_as_people_save_them(read):
    def saved(text):
        text = text.replace('"True"', '"true"').replace("Poisson", "POISSON").replace('"0.8"', "' 8e-1'")
        return "\N{BYTE ORDER MARK}" + text.replace("\n", "<!-- é -->\r\n").replace("  ", "\t")

    with_entity = CHANNEL.replace(".dtd'>", ".dtd' [<!ENTITY file 'a.root'>]>").replace('"a.root"', '"&file;"')
    assert read(saved(TOP), saved(with_entity)).digest == read().digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<OverallSys", "<OverAllSys", "line 6: .*did you mean 'OverallSys'"),
        ('Low="0.8"', 'low="0.8"', "line 6: OverallSys has no attribute low"),
        ('Low="0.8"', 'Low="0,8"', "line 6: OverallSys 'held': Low must be a number"),
        ('Low="0.8"', "", "line 6: .*Low is missing"),
        ('"up"', '"upp"', "line 10: HistoSys 'jes': .*no histogram 'sub/upp'"),
        ("b.root", "c.root", "line 8: .*c.root: no such ROOT file"),
        ('<Data HistoName="data"/>', "", "line 2: .*needs one Data element"),
        ("</Sample>", "", "line 8: a HistFactory Sample cannot hold <Sample>"),
        ("</Channel>", "", "not valid XML"),
        (".dtd'>", ".dtd' [<!ENTITY a SYSTEM 'top.xml'>]>", "line 1: the entity 'a' refers to another file"),
        (".dtd'>", ".dtd' [<!ENTITY a 'x'><!ENTITY b '&a;&a;'>]>", "line 1: the entity 'b' refers"),
        pytest.param(
            ".dtd'>", f".dtd' [<!ENTITY a '{'x' * 9999}'>]><!--{'&a;' * 9999}-->", "could add more", id="growth"
        ),
    ],
)
def test_a_bad_channel_is_named(read, old, new, message):
    with pytest.raises(InputError, match=f"channel.xml.*{message}"):
        read(channel=CHANNEL.replace(old, new, 1))


def test_any_attribute_is_read_or_refused(read):
    rng, outcomes = random.Random(1), []
    values = [*re.findall('"[^"]*"', TOP + CHANNEL), '""', '"-1"', '"1e308"', '"1e-320"', '"nan"', '"k[3,2,1]"']

    def changed(text):
        return re.sub('"[^"]*"', lambda old: rng.choice(values) if rng.random() < 0.02 else old[0], text)

    for _ in range(300):
        try:
            outcomes.append(bool(read(changed(TOP), changed(CHANNEL), rng.choice([None, "other"])).channels))
        except InputError as error:
            assert ".xml" in str(error)
            outcomes.append(False)
    assert 30 < sum(outcomes) < 270


def test_every_published_example_loads(data):
    tops = [path for path in (data / "histfactory-xml").rglob("*.xml") if "<Combination" in path.read_text()]
    assert len(tops) == 9
    assert all(fivesigma.load(path).poi for path in tops)


def test_the_atlas_example_gives_the_likelihood_of_its_twin(data, tmp_path):
    """Once it is told what pyhf assumes: Gaussian Monte Carlo errors in all bins, and samples that may go negative."""
    folder = data / "histfactory-xml/atlas_2L2J_DRInt"
    (tmp_path / "channels").mkdir()
    (tmp_path / "combination.xml").write_text((folder / "combination.xml").read_text())
    config = '<StatErrorConfig RelErrorThreshold="0" ConstraintType="Gaussian"/><Data '
    for channel in (folder / "channels").glob("*.xml"):
        text = channel.read_text().replace("<Data ", config).replace("data.root", str(folder / "data.root"))
        (tmp_path / "channels" / channel.name).write_text(text)
    model, twin = fivesigma.load(tmp_path / "combination.xml"), fivesigma.load(data / "histfactory/2L2J.json")
    channels = [replace(c, samples=[replace(s, floor=False) for s in c.samples]) for c in model.channels]
    model = replace(model, channels=channels)
    names = {
        p.name: re.sub(r"gamma_stat_(.*)_bin_(\d+)", r"staterror_\1[\2]", p.name.removeprefix("alpha_"))
        for p in model.parameters
        if p.name != "Lumi"
    }
    assert {*names.values(), "lumi"} == set(twin.parameter)
    rng = np.random.default_rng(1)
    points = [{n: rng.normal(0, 0.7) if "alpha_" in n else rng.normal(1, 0.02) for n in names} for _ in range(10)]
    renamed = [{names[name]: value for name, value in point.items()} for point in points]
    assert log_densities(model, points) == pytest.approx(log_densities(twin, renamed), abs=1e-6)
