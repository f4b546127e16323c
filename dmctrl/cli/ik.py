from pathlib import Path
from typing import Annotated

import dmctrl
from dmctrl.cli.options import AsJson, RigName, Settings, load, option, output_option
from dmctrl.cli.output import report, table, warn, wrote
from dmctrl.core.errors import InputError, quoted


def ik(
    rig: RigName,
    point: Annotated[str, option("NAME", "A link, or a point of the model.")],
    to: Annotated[str | None, option("X,Y,Z", "Its place (m).")] = None,
    rpy: Annotated[str | None, option("R,P,Y", "Its link's roll, pitch and yaw (rad).")] = None,
    path: Annotated[Path | None, option("F", "A table of t, x, y, z and perhaps roll, pitch, yaw.")] = None,
    method: Annotated[str, option("M", "damped, wrist or fuzzy.")] = "damped",
    output: Annotated[Path | None, output_option("F.csv", "A path's joints, for control.reference.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Find the joints that take a point to a place, or along a path."""
    place, angles = _numbers("--to", to), _numbers("--rpy", rpy)
    result = dmctrl.ik(load(rig, settings), point, place, rpy=angles, path=path, method=method, output=output)
    rows = [["joint", *(["value"] if path is None else ["first", "last", "least", "most"]), "unit"]]
    for name, values in result["coordinates"].items():
        shown = [values[0], values[-1], min(values), max(values)] if isinstance(values, list) else [values]
        rows.append([name, *(f"{round(value, 12) + 0:.9g}" for value in shown), result["units"][name]])
    angle = "" if result["angle_error"] is None else f" and {result['angle_error']:.2g} rad"
    warn(result["warnings"])
    report(as_json, result, *table(rows), f"It misses by at most {result['error']:.2g} m{angle}.", *wrote(output))


def _numbers(name: str, text: str | None) -> list[float] | None:
    from dmctrl.symbolic.expression import constant

    if text is None:
        return None
    words = (text.strip()[1:-1] if text.strip()[:1] + text.strip()[-1:] in ("[]", "()") else text).split(",")
    try:
        return [constant(word, {}) for word in words]
    except InputError:
        raise InputError(f"{name} is {quoted(text)}. Give numbers with commas between, such as 0.4,0,pi/2.") from None
