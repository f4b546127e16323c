# A six-tonne jet with tip tanks lands hard, and pulses of force stop its wings from ringing.
# It is seen from behind: x points along the right wing, and y up. As in a drop test, there is no lift.
# A hydraulic ram of 200 kN lies 0.2 m off each wing's neutral axis, and so bends its first two metres.
format: 1
model:
  type: multibody
  parameters: {EI: 1e7, strut_rate: 2e5, strut_damping: 1.7e4, sink: 2}  # 2.8 m/s once the wheels have fallen 0.2 m
  step: 4e-3
  gravity: [0, -9.81]
  points:
    left_root: [-0.8, 1.4]
    right_root: [0.8, 1.4]
    left_roof: [-0.5, 2.7]
    right_roof: [0.5, 2.7]
    left_tip: [-6.8, 1.4]
    right_tip: [6.8, 1.4]
    left_mount: [-1.3, 1.3]
    right_mount: [1.3, 1.3]
    left_wheel: [-1.3, 0.2]
    right_wheel: [1.3, 0.2]
  vectors: {up: [0, 1]}
  bodies:
    fuselage:
      points: [left_mount, left_root, left_roof, right_roof, right_root, right_mount]
      vectors: [up]
      mass: 4200
      centre: [0, 1.7]
      inertia: 2500
    left_wing:
      points: [left_root, left_tip]
      vectors: [up]
      mass: 500
      flexible: {EI: EI, EA: 2e9, modes: 2, damping: 2e-3}
    right_wing:
      points: [right_root, right_tip]
      vectors: [up]
      mass: 500
      flexible: {EI: EI, EA: 2e9, modes: 2, damping: 2e-3}
    left_tank: {points: [left_tip], mass: 300}
    right_tank: {points: [right_tip], mass: 300}
    left_leg: {points: [left_wheel], vectors: [up], mass: 60, inertia: 4}
    right_leg: {points: [right_wheel], vectors: [up], mass: 60, inertia: 4}
  joints:
    left_strut:
      type: prismatic
      bodies: [left_leg, fuselage]
      point: [left_wheel, left_mount]
      axis: up
      stiffness: strut_rate
      rest: 1.1
      damping: strut_damping
    right_strut:
      type: prismatic
      bodies: [right_leg, fuselage]
      point: [right_wheel, right_mount]
      axis: up
      stiffness: strut_rate
      rest: 1.1
      damping: strut_damping
  contacts:
    left_tyre: {point: left_wheel, normal: [0, 1], friction: 0.7}
    right_tyre: {point: right_wheel, normal: [0, 1], friction: 0.7}
initial:
  velocity:
    left_wheel: [0, -sink]
    right_wheel: [0, -sink]
    left_mount: [0, -sink]
    right_mount: [0, -sink]
    left_tip: [0, -sink]
    right_tip: [0, -sink]
actuators:
  left:
    body: left_wing
    kind: moment
    at: 1
    width: 2
    direction: [0, 1]
    limit: 4e4
    full_scale: 4e4
    slew: 2e6
    bandwidth: 30
  right:
    body: right_wing
    kind: moment
    at: 1
    width: 2
    direction: [0, 1]
    limit: 4e4
    full_scale: 4e4
    slew: 2e6
    bandwidth: 30
sensors:
  left_stroke: {joint: left_strut, range: 1.3, noise: 1e-4}
  right_stroke: {joint: right_strut, range: 1.3, noise: 1e-4}
  left_gauge: {body: left_wing, kind: strain, at: 0.5, direction: [0, 1], fibre: 0.15, range: 3e-3, trip: 2.9e-3, noise: 1e-6}
  right_gauge: {body: right_wing, kind: strain, at: 0.5, direction: [0, 1], fibre: 0.15, range: 3e-3, trip: 2.9e-3, noise: 1e-6}
control:
  type: pulse
sim: {refine: 2}  # the same finer rig with control and without
