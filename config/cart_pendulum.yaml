# A rod of 0.6 m hangs from a cart on a track of 1 m. Plan its swing-up, and let MPC follow the plan and balance it:
#   dmctrl plan cart_pendulum -o swing.npz
#   dmctrl run cart_pendulum --plan swing.npz --duration 6
# Two encoders read the cart and the hinge. The simulated rod is 10 % heavier than the model's.
format: 1
model:
  type: multibody
  parameters: {cart_mass: 1.0, pendulum_mass: 0.2, length: 0.6}
  step: 0.02
  gravity: [0, -9.81]
  points: {O: [0, 0], C: [0, 0], T: [0, -length]}
  vectors: {rail: [1, 0]}
  ground: [O, rail]
  bodies:
    cart: {points: [C], vectors: [rail], mass: cart_mass}
    pendulum: {points: [C, T], mass: pendulum_mass}
  joints:
    slide: {type: prismatic, bodies: [ground, cart], point: [O, C], axis: rail, damping: 0.5}
    hinge: {type: revolute, bodies: [cart, pendulum], point: C, damping: 5e-4}
actuators:
  motor: {joint: slide, limit: 10, full_scale: 12, bandwidth: 50}
sensors:
  cart: {joint: slide, range: 0.5, trip: 0.45, noise: 5e-5}
  hinge: {joint: hinge, range: 8, noise: 2e-4}
limits:
  track: {joint: slide, min: -0.25, max: 0.25}
plan:
  steps: 152
  settle_step: 125
  target: {slide: 0, hinge: pi}
  cost: {type: energy, c: 2}
control:
  type: mpc
  horizon: 20
  cost: {type: energy, c: 1}
sim:
  parameters: {pendulum_mass: 0.22}
