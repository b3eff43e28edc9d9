# gym-pusht, from Diffusion Policy's human demonstrations: give their zarr with --data.
env:
  id: gym_pusht/PushT-v0
  options:
    obs_type: state
imitate:
  updates: 40000
critics:
  discount: 0.995  # a T pushed against the wall is lost, so haste must pay less
offline:
  rounds: 3
  critic_updates: 2000
  iterations: 1
  improvement: {climb: 0.03}
online:
  rounds: 25
  off_policy:
    critic_updates: 1000
    improvement: {climb: 0.02}
    residual: {reach: 0.25}
distill:
  lessons: 40
  width: 384
  depth: 4
evaluation:
  interim: 256
  trial: 256
