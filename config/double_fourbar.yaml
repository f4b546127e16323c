# The IFToMM benchmark: three upright cranks and two couplers, all slender rods of 1 m and 1 kg. Ten times in 10 s it
# passes a flat position, where it has three degrees of freedom in place of one.
format: 1
model:
  type: multibody
  step: 1e-3
  gravity: [0, -9.81]
  points: {A0: [0, 0], A1: [1, 0], A2: [2, 0], B0: [0, 1], B1: [1, 1], B2: [2, 1]}
  ground: [A0, A1, A2]
  bodies:  # a point that two of them have is a pin
    crank0: {points: [A0, B0], mass: 1}
    crank1: {points: [A1, B1], mass: 1}
    crank2: {points: [A2, B2], mass: 1}
    coupler0: {points: [B0, B1], mass: 1}
    coupler1: {points: [B1, B2], mass: 1}
initial:
  velocity: {B0: [1, 0]}
plan:
  steps: 10001
