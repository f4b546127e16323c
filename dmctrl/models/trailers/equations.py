"""A train's Lagrangian and constraints, in coordinates of its own.

Vehicle 0 is the tractor. `x`, `y` and `heading` are the last one's, and the other axles' places follow from those.
"""

from dmctrl.mechanics.multibody.parts import Coordinates
from dmctrl.models.trailers.options import Servo, TrailerOptions


def axles(count: int) -> dict[str, tuple[str, str]]:
    """The coordinates of each one's midpoint, from the steered one back, behind so many trailers."""
    names = ["front", "tractor", *(f"trailer{number}" for number in range(1, count + 1))]
    return {name: (f"{name}_x", f"{name}_y") for name in names[:-1]} | {names[-1]: ("x", "y")}


def _servo(name: str, servo: Servo) -> str:
    return f"({servo.inertia})*{name}_t**2/2 - ({servo.stiffness})*{name}**2/2"


def _sideways(place: tuple[str, str], angle: str) -> str:
    return f"{place[1]}_t*cos({angle}) - {place[0]}_t*sin({angle})"


def train(options: TrailerOptions) -> Coordinates:
    numbers, places = range(1, len(options.lengths) + 1), axles(len(options.lengths))
    hitches, slides = [f"hitch{k}" for k in numbers], [f"kingpin{k}" for k in numbers if options.kingpins]
    servos = {"steer": options.steering} | ({} if not options.kingpins else dict.fromkeys(slides, options.kingpins))
    (front, *vehicles), lengths = places, [f"({length})" for length in (options.wheelbase, *options.lengths)]
    angles = [" + ".join(["heading", *hitches[k:]]) for k in range(len(vehicles))]
    energies, constraints, drawn = [_servo(*entry) for entry in servos.items()], {}, dict[str, str]()
    for k, (ahead, name, length, angle) in enumerate(zip(places, vehicles, lengths, angles, strict=False)):
        (x, y), rate = places[name], angle.replace(" +", "_t +") + "_t"
        along, across = f"{x}_t - {length}/2*sin({angle})*({rate})", f"{y}_t + {length}/2*cos({angle})*({rate})"
        energies.append(f"({options.mass})*(({along})**2 + ({across})**2 + ({length}*({rate}))**2/12)/2")
        offsets = (
            (f" + {slides[k - 1]}*sin({angles[k - 1]})", f" - {slides[k - 1]}*cos({angles[k - 1]})")
            if k and slides
            else ("", "")
        )
        for ours, theirs, function, offset in zip((x, y), places[ahead], ("cos", "sin"), offsets, strict=True):
            constraints[theirs] = f"{ours} + {length}*{function}({angle}){offset} - {theirs}"
        drawn |= dict(zip(places[ahead], (" + ".join(lengths[k:]), "0"), strict=True))
    rolling = {front: _sideways(places[front], f"{angles[0]} + steer")}
    rolling |= {name: _sideways(places[name], angle) for name, angle in zip(vehicles, angles, strict=True)}
    rolling["drive"] = f"tractor_x_t*cos({angles[0]}) + tractor_y_t*sin({angles[0]}) - travel_t"
    dampers = {"travel": options.drag} | {name: servo.damping for name, servo in servos.items()}
    names = "x", "y", "heading", *hitches, "travel", *servos, *drawn
    return Coordinates(names, " + ".join(energies), constraints, dampers, rolling, drawn)
