# Andrews' squeezer, from the Test Set for IVP Solvers: seven bodies in a plane, a motor and a stiff spring.
# Each body gives its points in a frame of its own, so the drawn pose may be rough. The crank's angle then fixes it.
format: 1
model:
  type: multibody
  step: 2e-6
  points:
    O: [0, 0]
    A: [-0.06934, -0.00227]
    B: [-0.03635, 0.03273]
    C: [0.014, 0.072]
    F: [0.007, 0]
    E: [-0.021, 0.001]
    D: [-0.010, 0.025]
    G: [-0.034, 0.016]
    H: [-0.032, -0.016]
  ground: [O, A, B, C]
  bodies:
    OF: {points: {O: [0, 0], F: [0.007, 0]}, centre: [0.00092, 0], mass: 0.04325, inertia: 2.194e-6}
    FE: {points: {F: [0, 0], E: [-0.028, 0]}, centre: [-0.0115, 0], mass: 0.00365, inertia: 4.410e-7}
    BDE:
      points: {B: [0, 0], E: [0, -0.035], D: [0.02, -0.018]}
      centre: [0.01043, -0.01874]
      mass: 0.02373
      inertia: 5.255e-6
    EG: {points: {E: [0, 0], G: [0, 0.02]}, centre: [0, 0.01421], mass: 0.00706, inertia: 5.667e-7}
    AG: {points: {A: [0, 0], G: [0.04, 0]}, centre: [0.02308, 0.00916], mass: 0.07050, inertia: 1.169e-5}
    EH: {points: {E: [0, 0], H: [-0.02, 0]}, centre: [-0.01421, 0], mass: 0.00706, inertia: 5.667e-7}
    AH: {points: {A: [0, 0], H: [0, -0.04]}, centre: [-0.00449, -0.01228], mass: 0.05498, inertia: 1.912e-5}
  joints:
    beta: {type: revolute, bodies: [ground, OF], point: O, load: 0.033}
  springs:
    spring: {points: [C, D], stiffness: 4530, rest: 0.07785}
initial:
  position: {beta: -0.0617138900142765}
  hold: [beta]
plan:
  steps: 15001
