"""A density given as a Python function, turned into the text that a rig file would hold.

Text can be stored in a plan, hashed, and sent to the simulator's process.
"""

import inspect
from collections.abc import Callable, Container

import sympy
from sympy.printing.str import StrPrinter

from dmctrl.core.errors import InputError
from dmctrl.symbolic.expression import symbol


class _Printer(StrPrinter):  # type: ignore[misc]
    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))

    def _print_Exp1(self, _: sympy.Expr) -> str:
        return "exp(1)"

    def _print_Function(self, call: sympy.Expr) -> str:
        return f"{call.func.__name__.lower()}({self.stringify(call.args, ', ')})"

    _print_LatticeOp = _print_Function  # Min and Max


def as_text(function: Callable[..., object], known: Container[str]) -> str:
    """It is called once, with a symbol for each argument. One with a default keeps it unless its name is `known`."""
    try:
        arguments = inspect.signature(function).parameters
        wanted = [name for name, arg in arguments.items() if name in known or arg.default is arg.empty]
        return _Printer().doprint(sympy.sympify(function(**{name: symbol(name) for name in wanted}), strict=True))
    except Exception as error:  # the user's code
        raise InputError(
            f"the function failed on symbols ({type(error).__name__}: {' '.join(str(error).split())[:200]}). Name its "
            "arguments u, u_t, u_x and so on, and use sympy's functions in place of math's, numpy's or 'if'."
        ) from None
