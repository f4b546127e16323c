import math
import random
from pathlib import Path

import numpy as np
import pytest

from dmctrl import InputError
from dmctrl.symbolic.expression import derivative, evaluate, parse, symbol, vectorize

X = np.array([0.25, 0.5])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 2 * X**2 + 1),
        ("-x^2", -(X**2)),
        ("2^3^2", [512, 512]),
        ("1/3", [1 / 3, 1 / 3]),
        ("1e-3", [1e-3, 1e-3]),
        ("min(x, 0.3, 1) + max(0, -x)", [0.25, 0.3]),
        ("sin(pi*x)", np.sin(np.pi * X)),
        ("x*10**20", X * 1e20),
        ("\N{MINUS SIGN}x", -X),
        ("1 \N{EN DASH} 2\N{MULTIPLICATION SIGN}x", 1 - 2 * X),
        ("max(0,x,0.3)", [0.3, 0.5]),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(evaluate(text, X, {}), expected, rtol=1e-15, strict=False)
    assert evaluate(text, X, {}).shape == X.shape


def test_names_that_sympy_or_python_would_take_are_the_users():
    parameters = {"E": 2.0, "I": 3.0, "N": 5.0, "S": 7.0, "gamma": 11.0, "lambda": 13.0}
    assert evaluate("E*I*N*S*gamma*lambda", X, parameters)[0] == 30030


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('ran').touch()",
        "open('ran', 'w')",
        'exec(\'open("ran", "w")\')',
        "(lambda: open('ran', 'w'))()",
        "[open('ran', 'w') for x in (1,)]",
        "x.__class__",
        "sin(x, evaluate=open('ran', 'w'))",
        "sin(*[x])",
        'f\'{open("ran", "w")}\'',
        "(y := 1)",
        "x if x else 1",
        "'text'",
    ],
)
def test_an_expression_cannot_run_code(text):
    with pytest.raises(InputError):
        evaluate(text, X, {})
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "exponent"),
        ("((9*x)**99)**99", "finite|exponent"),
        ("(((9**99)**99)**99)**99", "finite"),
        ("exp(exp(exp(100)))", "finite"),
        ("1/0", "finite"),
        ("x/0", "finite"),
        ("sqrt(-1)", "finite real"),
        ("1e999", "finite"),
        ("nan", "finite"),
        ("1/(x - 0.5)", "x = 0.5"),
        ("log(x - 1)", "x = 0.25"),
        ("-" * 200 + "x", "deep"),
        ("(" * 900 + "x" + ")" * 900, "brackets"),
        ("x+" * 1500 + "x", "limit"),
        ("2x", "products"),
        ("0,5*x", "decimal point"),
        ("sine(x)", "Did you mean 'sin'"),
        ("1j", "not arithmetic"),
        ("min(x, 0,3)", "decimal comma"),
        ("(-abs(x)/2)**(1/3)", "finite"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(text, X, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abs(x/a)**3", 6 * X / 8),
        ("abs(log(x))", 1 / X**2),
        ("sign(x/a)*x**2", [2, 2]),
        ("cosh(sqrt(x))", np.cosh(X**0.5) / (4 * X) - np.sinh(X**0.5) / (4 * X**1.5)),
        ("max(x, 0.3, -1/a)**2", [0, 2]),
    ],
)
def test_second_derivatives_take_every_part_for_real(text, expected):
    second = derivative(derivative(parse(text, "xa"), symbol("x")), symbol("x"))
    np.testing.assert_allclose(vectorize([second], "xa")(X, 2.0)[0], expected)


def test_random_expressions_agree_with_python():
    generator = random.Random(1)

    def grow(depth):
        if depth == 0:
            return generator.choice(["x", "a", "pi", f"{generator.uniform(0.1, 3):.3g}", str(generator.randint(1, 9))])
        form = generator.choice(["({} + {})", "({} - {})", "{} * {}", "{} / (2 + cos({}))", "-sin({})", "max({}, {})"])
        return form.format(grow(depth - 1), grow(generator.randrange(depth)))

    for _ in range(100):
        text = grow(4)
        expected = eval(text, {"x": 0.25, "a": 1.5, "pi": math.pi, "sin": math.sin, "cos": math.cos})
        assert evaluate(text, X, {"a": 1.5})[0] == pytest.approx(expected, rel=1e-10, abs=1e-12), text


def test_random_text_gives_a_value_or_a_message():
    generator = random.Random(2)
    pieces = [*"x()+-*/^,.0129e ", "**", "sin(", "min(", "sqrt(", "log(", "pi", "lambda", "[", "'", "\0", "\n", "é"]
    outcomes = set()
    for _ in range(3000):
        try:
            text = "".join(generator.choices(pieces, k=generator.randint(1, 8)))
            outcomes.add(bool(np.isfinite(evaluate(text, X, {})).all()))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
