# A pantograph on a table: two motors turn two cranks, whose couplers meet at the pen.
#   dmctrl ik five_bar --point pen --to 0.05,0.35
#   dmctrl derive five_bar --kinematics
format: 1
model:
  type: multibody
  step: 1e-3
  platform: pen
  points: {A: [-0.1, 0], B: [0.1, 0], C: [-0.22, 0.16], D: [0.22, 0.16], pen: [0, 0.364]}
  ground: [A, B]
  bodies:
    left_crank: {points: {A: [0, 0], C: [0.2, 0]}, mass: 0.2}
    right_crank: {points: {B: [0, 0], D: [0.2, 0]}, mass: 0.2}
    left_coupler: {points: {C: [0, 0], pen: [0.3, 0]}, mass: 0.15}
    right_coupler: {points: {D: [0, 0], pen: [0.3, 0]}, mass: 0.15}
  joints:
    left: {type: revolute, bodies: [ground, left_crank], point: A, damping: 0.01}
    right: {type: revolute, bodies: [ground, right_crank], point: B, damping: 0.01}
actuators:
  left: {joint: left, limit: 1}
  right: {joint: right, limit: 1}
sensors:
  left: {joint: left, kind: encoder, counts: 8192}
  right: {joint: right, kind: encoder, counts: 8192}
control: {period: 2e-3}
