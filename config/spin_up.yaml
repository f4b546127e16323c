# A beam of 10 m, spun up in 15 s to 6 rad/s, which is past its first frequency of 3.8 rad/s.
# Its tip lags by 0.574 m and comes back. Without the geometric stiffness it would diverge.
format: 1
model:
  type: multibody
  parameters: {rate: 6, rise: 15}
  step: 0.02
  points: {O: [0, 0], tip: [10, 0]}
  vectors: {along: [1, 0]}
  ground: [O]
  bodies:
    beam: {points: [O, tip], vectors: [along], mass: 12, flexible: {EI: 1.4e4, EA: 2.8e7, modes: 3}}
  joints:
    hub:
      type: revolute
      bodies: [ground, beam]
      point: O
      motion: rate/rise*(min(t, rise)**2/2 - (rise/pi*sin(pi*min(t, rise)/rise))**2/2) + rate*max(t - rise, 0)
