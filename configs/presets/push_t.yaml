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
  improvement:
    climb: 0.3
    rate: 1e-3
    group: 6
    exploration: {min_std: 0.2}
online:
  rounds: 24
  episodes: 176
  off_policy:
    critic_updates: 500
    residual: {reach: 0.5}
    improvement:
      climb: 0.3
      rate: 1e-3
      group: 4
  ppo:
    exploration: {min_std: 0.5, max_std: 0.7}
evaluation:
  trial: 200
