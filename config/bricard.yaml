# The rectangular Bricard mechanism of the IFToMM benchmarks: five rods of 1 m and 1 kg, and six hinges, let go from rest.
# By counting it cannot move. It does, because one of its constraints is redundant.
format: 1
model:
  type: multibody
  parameters: {axial: 0.001666666666666667, across: 0.08416666666666667}  # 1/600 and 1.01/12 kg m^2
  step: 1e-3
  gravity: [0, -9.81, 0]
  points: {P1: [0, 0, 0], P2: [1, 0, 0], P3: [1, -1, 0], P4: [1, -1, 1], P5: [0, -1, 1], P6: [0, 0, 1]}
  vectors: {u1: [0, 1, 0], u2: [0, 0, 1], u3: [1, 0, 0], u4: [0, 1, 0], u5: [0, 0, 1], u6: [1, 0, 0]}
  ground: [P1, u1, P6, u6]
  bodies:  # a point and a vector that two of them have are a hinge
    rod1: {points: [P1, P2], vectors: [u1, u2], mass: 1, inertia: [axial, across, across]}
    rod2: {points: [P2, P3], vectors: [u2, u3], mass: 1, inertia: [across, axial, across]}
    rod3: {points: [P3, P4], vectors: [u3, u4], mass: 1, inertia: [across, across, axial]}
    rod4: {points: [P4, P5], vectors: [u4, u5], mass: 1, inertia: [axial, across, across]}
    rod5: {points: [P5, P6], vectors: [u5, u6], mass: 1, inertia: [across, axial, across]}
plan:
  steps: 5001
