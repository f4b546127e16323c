# For a rig that has no model yet. Give your own channels, period and band, and shake it with 'dmctrl run'.
# Then 'dmctrl identify LOG -o rig.yaml' writes the real model. The one mode here only stands in for it.
format: 1
model:
  type: modal
  step: 1e-4
  modes:
    - {frequency: 20, damping: 0.01, shape: {anywhere: 1}}  # a guess at the lowest frequency; a low one is the safer
actuators:
  coil: {point: anywhere, limit: 1, full_scale: 1}
sensors:
  probe: {point: anywhere, range: 5e-3}
control:
  type: excite
  period: 1e-3
  excite: {band: [5, 400]}
