# Three measured modes of a panel are its whole model. The fan on it runs 1 % faster than the controller is told.
format: 1
model:
  type: modal
  step: 1e-3
  modes:
    - {frequency: 23.1, damping: 0.006, shape: {coil: 1.9, probe: 2.4, fan: 1.1}}
    - {frequency: 58.7, damping: 0.004, shape: {coil: -2.2, probe: 1.3, fan: 2.0}}
    - {frequency: 96.0, damping: 0.008, shape: {coil: 1.0, probe: -2.6, fan: 0.7}}
actuators:
  coil: {point: coil, limit: 2, full_scale: 2, bandwidth: 500}
sensors:
  probe: {point: probe, kind: acceleration, range: 200, noise: 0.02, bandwidth: 500}
loads:
  fan: {point: fan, tone: 58, amplitude: 0.3}
control:
  type: lqg
sim:
  loads: {fan: {tone: 58.6}}
