import pickle
from dataclasses import replace

import numpy as np
import pytest

from fivesigma import InputError, load
from fivesigma.model import (
    BinErrors,
    BinFactors,
    Channel,
    Formula,
    Gaussian,
    LogNormal,
    Model,
    Parameter,
    Poisson,
    Rate,
    Sample,
    Scale,
    Shape,
)

X = Parameter("x", constraint=Gaussian())


def model(*effects, parameters=(X,), formulas=(), yields=(1, 2), **more):
    return Model([Channel("c", [1, 2], [Sample("s", yields, effects)])], parameters, formulas, **{"poi": None} | more)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: model(yields=[1]), "channel 'c', sample 's', yields: has 1 bins"),
        (lambda: model(yields=[1, np.nan]), "channel 'c', sample 's', yields, bin 1: nan"),
        (lambda: model(Scale("X")), "did you mean 'x'"),
        (lambda: model(Rate("x", 1, np.nan)), "rate 'x'"),
        (lambda: model(Rate("x", 1, 1, "cubic")), "unknown interpolation"),
        (lambda: model(Shape("x", [1, 2], [1])), "shape 'x': down has 1 bins"),
        (lambda: model(Shape("x", [1, 2], [1, 2], down_at=1)), "down_at"),
        (
            lambda: model(Shape("x", [1, 2], [1, 2], "horizontal"), yields=[1, -1]),
            "bin 1: -1 in the yields is negative",
        ),
        (lambda: model(Shape("x", [1, 2], [1, 2]), Shape("x", [1, 2], [1, 2], "logarithmic")), "both logarithmic"),
        (lambda: model(BinFactors(["x"])), "1 parameters for 2 bins"),
        (lambda: model(BinErrors(["x", "x"], [1, 1])), "nothing but this bin"),
        (lambda: model(BinErrors(["x", None], [1, 1]), Scale("x")), "nothing but this bin"),
        (lambda: model(BinErrors(["x", None], [1, 1]), parameters=[Parameter("x")]), "Gaussian or gamma prior"),
        (lambda: model(BinErrors(["x", None], [-1, 1])), "negative error"),
        (lambda: model(parameters=[X, X]), "parameter 'x' appears twice"),
        (lambda: model(formulas=[Formula("x", 1.0)]), "'x' appears twice"),
        (lambda: model(formulas=[Formula("f", "f")]), "needs itself: f -> f"),
        (lambda: model(formulas=[Formula("f", "y")]), "formula 'f': no parameter or formula is named 'y'"),
        (lambda: model(parameters=[replace(X, bounds=(1, 2))]), "outside the bounds"),
        (lambda: model(parameters=[replace(X, constraint=Gaussian(0, 0))]), "positive widths"),
        (lambda: model(parameters=[replace(X, constraint=LogNormal(1, 1))]), "log-normal"),
        (lambda: model(parameters=[replace(X, constraint=Poisson(-1, 1))]), "gamma"),
        (lambda: model(poi="mu"), "poi: no parameter is named 'mu'"),
    ],
)
def test_broken_rules(make, message):
    with pytest.raises(InputError, match=f"^model: .*{message}") as caught:
        make()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_arrays_are_copied_and_read_only():
    mine = np.array([1.0, 2.0])
    yields = model(yields=mine).channels[0].samples[0].yields
    mine[0] = 9
    assert yields.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        yields[0] = 9


def test_the_digest_follows_the_content_alone():
    assert model(Rate("x", 2, 1), source="a").digest == model(Rate("x", np.float64(2), 1.0), source="b").digest
    wh = load("example:wh")
    assert pickle.loads(pickle.dumps(replace(wh))).digest == wh.digest
    others = [wh.fix("jes"), wh.with_poi("jes"), wh.scale_signal(1 + 1e-15), wh.with_observed(np.ones(14)), wh]
    assert len({other.digest for other in others}) == 5
