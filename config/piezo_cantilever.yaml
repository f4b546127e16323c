# A clamped steel strip on a floor that shakes. A piezo patch near its root takes volts, and a laser reads its tip.
format: 1
model:
  type: euler_bernoulli
  parameters: {rhoA: 0.135, EI: 1.16667}
  grid: {length: 0.3, nodes: 31}
  step: 5e-4
  scheme: midpoint
  boundary: {left: clamped, right: free}
  damping: {ratios: [0.005, 0.003, 0.004]}  # as measured; the last serves for the higher modes
initial:
  displacement: 0.5e-3*(x/0.3)**2*(3 - x/0.3)
actuators:
  patch: {kind: piezo, at: 0.035, width: 0.05, coupling: 6.7e-4, limit: 100, full_scale: 100, bandwidth: 2000}
sensors:
  tip: {at: 0.3, range: 5e-3, noise: 1e-6, bandwidth: 2000}
loads:
  floor: {kind: base, noise: [5, 200], rms: 0.5}
control:
  period: 5e-4
