# gym-pusht, from Diffusion Policy's human demonstrations: give their zarr with --data.
env:
  id: gym_pusht/PushT-v0
  options:
    obs_type: state
offline:
  critic_updates: 2000
  iterations: 1
  improvement: {climb: 0.1}
online:
  rounds: 30
  off_policy:
    critic_updates: 1000
    improvement: {climb: 0.05}
distill:
  lessons: 30
