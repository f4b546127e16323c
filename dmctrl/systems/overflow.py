"""The error of a linear model that overflows. It stands alone so that the simulator can raise it without SciPy."""

from dmctrl.core.errors import NoSolutionError


def unbounded_motion(t: float) -> NoSolutionError:
    return NoSolutionError(
        f"the motion grows without bound: it overflows at t = {t:.6g} s. Check the signs in the density."
    )
