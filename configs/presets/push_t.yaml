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
  expectile: 0.75
collection:
  noise: 0.35
offline:
  rounds: 5
  episodes: 176
  critic_updates: 1300
  iterations: 1
  improvement:
    rate: 1e-3
    group: 6
    exploration: {min_std: 0.15}
  residual: {reach: 0.8, updates: 250, rate: 1e-3}
online:
  rounds: 22
  episodes: 144
  off_policy:
    critic_updates: 550
    recent: 50000
    residual: {reach: 0.7, states: 4096}
    improvement: {states: 3072, climb: 0.25, rate: 1e-3}
  ppo:
    exploration: {min_std: 0.5, max_std: 0.7}
distill:
  lessons: 10
evaluation:
  trial: 200
