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
  updates: 4000
critics:  # a peg that is knocked over is lost, so haste must pay little
  privileged: true
  discount: 0.997
  lookahead: 6
  width: 192
collection:
  noise: 0.05  # about 1 mm
offline:
  rounds: 2
  episodes: 128
  improvement: {climb: 0.02, exploration: {min_std: 0.02}}
  residual: {reach: 0.05, states: 4096}
online:
  rounds: 16
  reimitation: null
  off_policy:
    critic_updates: 1000
    recent: 25000
    improvement: {climb: 0.02, updates: 300, rate: 6e-4, exploration: {min_std: 0.02}}
    residual: {reach: 0.08, states: 4096}
evaluation:
  episodes: 500
  trial: 128
