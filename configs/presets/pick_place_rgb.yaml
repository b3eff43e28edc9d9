# Put a cube on a stand, from two 64 x 64 cameras and 50 scripted demonstrations.
env:
  id: embodied/PickPlace-v0
  count: 64
  options: {sensors: [rgb]}
demonstrations: 50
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
distill:
  lessons: 16
evaluation:
  episodes: 500
  trial: 128
