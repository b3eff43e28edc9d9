# Push a T onto its outline in MuJoCo, from 50 scripted demonstrations.
env:
  id: embodied/PushT-v0
  count: 256
demonstrations: 50
policy:
  angles: [4]
imitate:
  updates: 6000
collection:
  noise: 0.3
offline:
  rounds: 4
  episodes: 192
  improvement:
    climb: 0.3
    rate: 1e-3
    group: 6
    exploration: {min_std: 0.2}
online:
  rounds: 20
  episodes: 192
  off_policy:
    critic_updates: 600
    residual: {reach: 0.5}
    improvement:
      climb: 0.3
      rate: 1e-3
      group: 4
      exploration: {min_std: 0.1}
evaluation:
  trial: 200
