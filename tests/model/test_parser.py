import math
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivesigma import InputError
from fivesigma.model import Operation
from fivesigma.model.expression import evaluate
from fivesigma.model.parser import MAX_DEPTH, MAX_LENGTH, format_formula, parse_formula

VALUES = {"a": 2.0, "b": 3.0, "\N{GREEK SMALL LETTER MU}": 0.5, "stat[3]": 7.0, "odd`name": 11.0, "exp": 13.0}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + a * b", 7),
        ("a - b - 1", -2),
        ("12 / a / b", 2),
        ("-a^2", -4),
        ("a ** -1", 0.5),
        ("a^b^2", 512),
        ("(@0*@1/x[1])", 2),
        ("+1.e1 - .5E+1 - -1", 6),
        ("TMath::Exp(a) * TMath::Power(b, 2)", math.exp(2) * 9),
        ("std::max(a, b, 1) + MIN(a, b) + fabs(-a)", 7),
        ("log10(100) + sq(b) + sqrt(4) + log(1) + TMath::Pi()", 13 + math.pi),
        ("\N{GREEK SMALL LETTER MU} * `stat[3]` + `odd``name` + exp", 27.5),
    ],
)
def test_values(text, value):
    assert evaluate(parse_formula(text, ["a", "b"]), VALUES) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column 1: expected a number, a name or '(', found the end"),
        ("a + * b", "column 5: expected a number"),
        ("2 a", "column 3: expected an operator"),
        ("(a", "column 3: expected ')'"),
        ("a > 1", "column 3: expected an operator"),
        ("sin(a)", "column 1: unknown function 'sin'"),
        ("pow(a)", "pow takes 2 argument(s), not 1"),
        ("a * @2", "column 5: @2 is not among the 2 arguments"),
        ("1e999", "too large"),
        ("`a", "column 1"),
        ("__import__('os').getcwd()", "unknown function '__import__'"),
        pytest.param("(" * 5000 + "a" + ")" * 5000, f"more than {MAX_DEPTH} deep", id="brackets"),
        pytest.param("exp(" * 5000, f"more than {MAX_DEPTH} deep", id="calls"),
        pytest.param("a*" * 5000 + "a", f"more than {MAX_DEPTH} deep", id="product"),
        pytest.param("a" * (MAX_LENGTH + 1), "over the limit", id="length"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_formula(text, ["a", "b"])


@pytest.mark.parametrize(
    ("text", "value"),
    [(" - ".join(["a*b"] * 10_000), 6 * -9998), ("abs(" * (MAX_DEPTH - 1) + "a" + ")" * (MAX_DEPTH - 1), 2)],
    ids=["long sum", "deepest"],
)
def test_large_formulas_can_be_used(text, value):
    expression = parse_formula(text)
    assert evaluate(expression, VALUES) == value
    assert parse_formula(format_formula(expression)) == pickle.loads(pickle.dumps(expression))


trees = st.recursive(
    st.floats(allow_nan=False, allow_infinity=False) | st.text(min_size=1, max_size=4) | st.sampled_from(["x", "exp"]),
    lambda tree: (
        st.builds(Operation, st.sampled_from(["+", "-", "*", "/", "pow", "min", "max"]), st.tuples(tree, tree))
        | st.builds(Operation, st.sampled_from(["exp", "log", "sqrt", "abs"]), st.tuples(tree))
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(trees)
def test_text_gives_the_same_tree_back(tree):
    assert parse_formula(format_formula(tree)) == tree


PIECES = [*"()+-*/^,`@ .e", "**", "@0", "@9", "x[0]", "a", "1", "1e400", "exp(", "max(", "TMath::", "pi()", "\0", "٣"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_parsed_or_refused(text):
    try:
        tree = parse_formula(text, ["a"])
    except InputError as error:
        assert "column" in str(error)
    else:
        assert parse_formula(format_formula(tree)) == tree
