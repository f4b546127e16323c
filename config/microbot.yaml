# A small teaching arm with a Microbot's lengths and three geared DC motors, each under a fuzzy controller of its own.
#   dmctrl ik microbot --point hand --to 0.2,0.1,0.1 --method fuzzy
#   dmctrl run microbot --lockstep --duration 2
format: 1
model:
  type: multibody
  step: 2e-3
  gravity: [0, 0, -9.81]
  points: {base: [0, 0, 0], top: [0, 0, 0.195], joint: [0.178, 0, 0.195], hand: [0.178, 0, 0.017]}
  vectors: {up: [0, 0, 1], across: [0, -1, 0]}
  ground: [base, up]
  bodies:
    turret: {points: [base, top], vectors: [up, across], mass: 1.5, inertia: [0.01, 0.01, 0.01]}
    upper_arm: {points: [top, joint], vectors: [across], mass: 0.3}
    forearm: {points: [joint, hand], vectors: [across], mass: 0.3}
  joints:
    waist: {type: revolute, bodies: [ground, turret], point: base, axis: up}
    shoulder: {type: revolute, bodies: [turret, upper_arm], point: top, axis: across}
    elbow: {type: revolute, bodies: [upper_arm, forearm], point: joint, axis: across}
actuators:
  waist: {joint: waist, kind: dc_motor, resistance: 4, constant: 0.02, gear: 50, limit: 12, full_scale: 12}
  shoulder: {joint: shoulder, kind: dc_motor, resistance: 4, constant: 0.02, gear: 50, limit: 12, full_scale: 12}
  elbow: {joint: elbow, kind: dc_motor, resistance: 4, constant: 0.02, gear: 50, limit: 12, full_scale: 12}
sensors:
  waist: {joint: waist, kind: encoder, counts: 25600}
  shoulder: {joint: shoulder, kind: encoder, counts: 25600}
  elbow: {joint: elbow, kind: encoder, counts: 25600}
control:
  type: fuzzy
  pose: {waist: 0.8, shoulder: -0.3, elbow: 0.4}
  kp: {waist: 80, shoulder: 80, elbow: 25}
  ki: {waist: 300, shoulder: 300, elbow: 150}
  kd: {waist: 4, shoulder: 4, elbow: 0.5}
