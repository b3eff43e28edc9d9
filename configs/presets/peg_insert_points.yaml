# Insert a peg, from a point cloud and 50 scripted demonstrations.
env:
  id: embodied/PegInsert-v0
  count: 128
  options: {sensors: [points]}
demonstrations: 50
policy:
  execute: 2
  points: {count: 256, hand: [0, 1, 2], widths: [32, 64], features: 16, feelers: 96}
imitate:
  updates: 5000
critics:
  privileged: true
  discount: 0.998  # a peg that is knocked over is lost, so haste must pay little
  lookahead: 1  # over longer spans, luck hides what a millimetre did
  expectile: 0.6
  latitude: [1, 1, 1, 8, 1]  # the demonstrations barely turn the hand near the socket
  width: 192
collection:
  noise: 0.05  # about 1 mm
offline:
  rounds: 2
  episodes: 128
  improvement: {climb: 0.05, exploration: {min_std: 0.02}}
  residual: {reach: 0.15, states: 4096}
online:
  rounds: 36
  reimitation: null
  off_policy:
    critic_updates: 1000
    recent: 25000
    improvement: {climb: 0.04, updates: 300, rate: 6e-4, exploration: {min_std: 0.02}}
    residual: {reach: 0.15, states: 4096}
distill:
  lessons: 20
  width: 384
evaluation:
  episodes: 500
  trial: 128
