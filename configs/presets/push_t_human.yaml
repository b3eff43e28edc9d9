# gym-pusht, from Diffusion Policy's human demonstrations: give their zarr with --data.
env:
  id: gym_pusht/PushT-v0
  options:
    obs_type: state
