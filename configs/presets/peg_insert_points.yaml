# Insert a peg, from a point cloud and 50 scripted demonstrations.
env:
  id: embodied/PegInsert-v0
  count: 64
  options: {sensors: [points]}
demonstrations: 50
policy:
  points: {count: 256, widths: [32, 64, 128], hand: [0, 1, 2]}
imitate:
  updates: 8000
critics:
  privileged: true
  width: 192
collection:
  noise: 0.1
offline:
  rounds: 3
  episodes: 128
online:
  rounds: 6
  off_policy:  # haste gains little here, and a dropped grasp loses all
    improvement: {climb: 0.02}
    residual: {reach: 0.1}
evaluation:
  episodes: 500
  trial: 128
