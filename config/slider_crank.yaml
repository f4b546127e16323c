# A slider-crank whose steel rod, 6.35 mm thick, bends by 4.2 mm in its first turn.
# The crank turns at 150 rad/s from the outer dead centre, where the rod starts straight.
format: 1
model:
  type: multibody
  parameters: {rate: 150, radius: 0.1524, length: 0.3048}
  step: 5e-5
  points: {O: [0, 0], pin: [radius, 0], end: [radius + length, 0]}
  vectors: {way: [1, 0]}
  ground: [O, way]
  bodies:
    crank: {points: [O, pin], mass: 0.0378}
    rod: {points: [pin, end], mass: 0.248*length, flexible: {EI: 16.5, EA: 6.55e6, modes: 3}}
    slider: {points: [end], vectors: [way], mass: 0.0378}
  joints:
    motor: {type: revolute, bodies: [ground, crank], point: O, motion: rate*t}
    slide: {type: prismatic, bodies: [ground, slider], point: [O, end], axis: way}
