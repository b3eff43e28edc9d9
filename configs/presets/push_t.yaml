# Push a T onto its outline in MuJoCo, from 50 scripted demonstrations.
env:
  id: embodied/PushT-v0
  count: 256
demonstrations: 50
policy:
  angles: [4]
imitate:
  updates: 6000
critics:
  discount: 0.98
  lookahead: 3
collection:
  noise: 0.4
offline:
  rounds: 4
  episodes: 200
  improvement: {climb: 0.4}
online:
  rounds: 18
  episodes: 192
  off_policy:
    residual: {reach: 0.4}
evaluation:
  trial: 200
