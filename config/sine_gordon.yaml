# A chain of coupled pendulums, in units that make it u_tt - u_xx + sin(u) = 0, with u in radians.
# It starts as a breather of angular frequency w, which one torque takes away.
format: 1
model:
  type: sine_gordon
  parameters: {rho: 1, N: 1, k: 1, w: 0.8}
  grid: {length: 20, nodes: 51}
  step: 0.1
  boundary: {left: free, right: free}
initial:
  velocity: 4*sqrt(1 - w**2)/cosh(sqrt(1 - w**2)*(x - 10))
actuators:
  motor: {at: 10, limit: 1, full_scale: 1}
sensors:
  middle: {at: 10, range: 4, noise: 1e-3}
  side: {at: 13.2, range: 4, noise: 1e-3}
plan:
  steps: 400
  settle_step: 300
  cost: {type: energy, b: 100}
control:
  type: replay
