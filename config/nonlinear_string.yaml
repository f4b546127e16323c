# The paper's string, stiffening with slope: the density has -g/4*u_x**4. At its steepest the tension is 30 % up.
# 'plan' solves it by SQP, and 'run' controls it by nonlinear MPC at 100 Hz.
format: 1
model:
  type: nonlinear_string
  parameters: {rho: 0.1, N: 1.0, g: 0.08}
  grid: {length: 4.9, nodes: 22}
  step: 0.01
  damping: {mass: 0.02, stiffness: 5e-4}
initial:
  displacement: sin(3*pi*x/4.9)
actuators:
  left: {node: 2, limit: 10, full_scale: 10}
  right: {node: 21, limit: 10, full_scale: 10}
sensors:
  left: {node: 2, range: 2, noise: 1e-3}
  middle: {node: 9, range: 2, noise: 1e-3}
  right: {node: 21, range: 2, noise: 1e-3}
plan:
  steps: 300
  settle_step: 200
  cost: {type: energy}
control:
  type: mpc
  horizon: 30
  cost: {type: displacement, a: 1, c: 100}
