"""The keys of `damping` and `shaping`."""

from typing import Annotated, Literal

from dmctrl.control.options import ObserverOptions
from dmctrl.core.options import key
from dmctrl.core.values import ANY_CASE, ByChannel, NotNegative, Number


class DampingOptions(ObserverOptions):
    damping: ByChannel[NotNegative] | None = key(
        "The gain of `damping` and `shaping` (N s/m): one number, or some by actuator. By default chosen."
    )
    velocity: Annotated[Literal["measured", "estimated"], ANY_CASE] | None = key(
        "Where `damping` and `shaping` get it. `measured` needs a velocity sensor at each actuator, with its width and "
        "field, and for `shaping` a displacement sensor too. It is the default where it can be."
    )


class ShapingOptions(DampingOptions):
    stiffness: ByChannel[NotNegative] | None = key("The spring of `shaping` (N/m), likewise. By default chosen.")
    set_point: ByChannel[Number] | None = key(
        "Where `shaping` holds each actuator's place (m). One that is not named bears no static force."
    )
    ramp: NotNegative | None = key(
        "How long the set point takes to rise (s). By default 3 periods of the fundamental, doubled until the way is "
        "clear."
    )
