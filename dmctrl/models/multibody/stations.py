"""A channel's place on a flexible body."""

import numpy as np

from dmctrl.channels.options import Mounted, Place
from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key, Source
from dmctrl.mechanics.multibody.flexible.body import BeamBody, FlexibleBody, PartBody, Station
from dmctrl.mechanics.multibody.mechanism import Mechanism

_ON_THE_BEAM = 1e-9  # of its length
_AT_ONE_PLACE = ("force", "displacement", "position", "velocity", "acceleration")


def station_of(place: Place, mechanism: Mechanism, source: Source, key: Key) -> Station:
    if (body := mechanism.flexible.get(place.body or "")) is None:
        hint = (
            did_you_mean(place.body or "", mechanism.flexible) if mechanism.flexible else "Use 'point' on a rigid one."
        )
        raise source.error((*key, "body"), f"the model has no such flexible body. {hint}")
    transducer, axes = place.transducer if isinstance(place, Mounted) else None, len(body.axes)
    quantity = "displacement" if transducer is None else transducer.quantity
    is_span = quantity in ("strain", "moment")
    if not (is_span or quantity in _AT_ONE_PLACE):
        raise source.error((*key, "kind"), "this needs a revolute joint. Name one as 'joint'.")
    fibre = getattr(place, "fibre", 0.0) if quantity == "strain" else None
    direction = None if place.direction is None else np.array(place.direction)
    if direction is None and (not is_span or (axes == 3 and fibre != 0)):
        way = "way that it bends, in the body's own frame" if is_span else "way that it acts, along the fixed axes"
        raise source.error(key, f"add a 'direction': the {way}.")
    if direction is not None and (len(direction) != axes or not direction.any()):
        raise source.error((*key, "direction"), f"give {axes} numbers, not all zero.")
    if isinstance(body, BeamBody):
        ends = _on_a_beam(place, body, is_span, quantity == "moment", source, key)
    else:
        ends = _on_a_part(place, body, is_span, source, key)
    return Station(body.name, ends, None if direction is None else tuple(direction / np.linalg.norm(direction)), fibre)


def _on_a_beam(
    place: Place, beam: BeamBody, is_span: bool, is_patch: bool, source: Source, key: Key
) -> tuple[float, ...]:
    at, width, slack = place.at, getattr(place, "width", 0.0), _ON_THE_BEAM * beam.length
    if not isinstance(at, float) or place.node is not None or isinstance(width, list):
        raise source.error(key, "give its place as 'at': one distance from the beam's first point (m).")
    if is_patch and not width:
        raise source.error(key, "on a flexible body it is a pair of moments. Give the 'width' between them (m).")
    if width and not is_span:
        raise source.error((*key, "width"), "on a flexible body only a gauge or a patch has one. Remove it.")
    if not width / 2 - slack <= at <= beam.length - width / 2 + slack:
        raise source.error((*key, "at"), f"it must lie on the beam, from 0 to {beam.length:g} m. Move it.")
    return beam.span(at, width) if is_span else (at,)


def _on_a_part(place: Place, part: FlexibleBody, is_span: bool, source: Source, key: Key) -> tuple[float, ...]:
    assert isinstance(part, PartBody)
    nodes = [] if place.node is None else np.atleast_1d(place.node).tolist()
    if len(set(nodes)) != 1 + is_span or place.at is not None or np.any(getattr(place, "width", 0.0)):
        wanted = "the pair of nodes at its ends" if is_span else "one node"
        raise source.error(key, f"give its place as 'node': {wanted}.")
    for node in (node for node in nodes if node not in part.numbers):
        raise source.error(
            (*key, "node"), f"there is no node {node}. They run from {part.numbers.min()} to {part.numbers.max()}."
        )
    return tuple(int(np.argmax(part.numbers == node)) for node in nodes)
