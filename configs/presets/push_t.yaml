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
  expectile: 0.8
  width: 192
collection:
  noise: 0.3
offline:
  rounds: 5
  episodes: 176
  critic_updates: 1500
  improvement:
    climb: 0.3
    rate: 1e-3
    group: 6
    exploration: {min_std: 0.2}
  residual: {reach: 0.4, states: 4096}
online:
  rounds: 25
  episodes: 144
  off_policy:
    critic_updates: 550
    recent: 50000
    residual: {reach: 0.6, states: 4096}
    improvement: {states: 3072, climb: 0.2, rate: 1e-3}
  ppo:
    exploration: {min_std: 0.5, max_std: 0.7}
distill:
  lessons: 10
evaluation:
  trial: 200
