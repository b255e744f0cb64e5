import pytest

from fivesigma import build, channel, check, load, sample


def findings(observed, nuisances=None, **samples):
    found = check(build(c=channel(observed, samples), nuisances=nuisances)).findings
    return [(finding.kind, finding.place) for finding in found]


def test_the_summary(run):
    result = run("check", "example:overlap", "--json").json()
    assert result["channels"]["A_and_B"] == {"bins": 1, "samples": 2, "observed": 12, "background": 4, "signal": 6}
    assert (result["parameters"], result["findings"]) == ({"gaussian": 4, "flat": 1}, [])
    assert "no mistakes found" in run("check", "example:wh").out


def test_shifts():
    rate = {"fine": 0.1, "same": {"up": 0.1, "down": 0.05}}
    shape = {"lone": {"up": [10, 12]}, "bin": {"up": [11, 11], "down": [9, 12]}}
    assert findings([10, 10], b=sample([10, 10], rate=rate, shape=shape)) == [
        ("same-sign", "'bin' in channel 'c', sample 'b', bin 1"),
        ("same-sign", "'same' in channel 'c', sample 'b'"),
        ("one-sided", "'lone' in channel 'c', sample 'b', bin 1"),
    ]


def test_bins():
    assert findings([1, 1, 0, 2.5], s=sample([0, 1, 0, 0], signal=True), b=[0, 0, -1, 2]) == [
        ("impossible bin", "channel 'c', bin 0"),
        ("impossible bin", "channel 'c', bin 2"),
        ("empty bin", "channel 'c', bin 1"),
        ("negative bin", "channel 'c', sample 'b', bin 2"),
        ("fractional count", "channel 'c', bin 3"),
    ]


def test_few_events():
    (finding,) = check(load("example:two-event-qcd")).findings
    assert (finding.kind, finding.detail) == ("few events", "its error is that of 2 events")
    assert findings([9, 9], b=sample([90, 9], errors=[1, 9])) == [("few events", "channel 'c', sample 'b', bin 1")]


@pytest.mark.parametrize(
    ("background", "loose"),
    [
        (sample([2, 1], scale="k"), []),
        (sample([2, 4], scale="k"), ["'mu', 'k'"]),
        (sample([2, 1]), ["'k'"]),
        (sample([2, 1], bin_factors="k"), ["'mu'"]),
    ],
)
def test_free_parameters_that_nothing_determines(background, loose):
    found = findings([3, 3], {"k": "flat"}, s=sample([1, 2], signal=True), b=background)
    assert found == [("unconstrained", names) for names in loose]


def test_a_tiny_free_sample_is_compared_like_any_other():
    found = findings([3, 3], {"k": "flat"}, s=sample([1, 2], signal=True), b=sample([2e-200, 4e-200], scale="k"))
    assert found == [("unconstrained", "'mu', 'k'")]


def test_it_says_when_there_are_too_many_free_parameters_to_test():
    background = sample([2, 1], scale=[f"k{index}" for index in range(501)])
    model = build(c=channel([3, 3], b=background), nuisances=dict.fromkeys(background["scale"], "flat"))
    assert "were not tested" in str(check(model)) and "no mistakes" not in str(check(model))


def test_names_that_look_like_typing_errors():
    found = findings([3], {"lmui": {"sigma": 2}}, b=sample(3, rate={"JES": 0.1, "jes": 0.1}))
    assert found == [("unused", "'lmui'"), ("similar names", "'JES', 'jes'")]
