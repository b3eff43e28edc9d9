# Improve the π0.5 or SmolVLA given with --policy on LIBERO-Spatial. For one 24 GB GPU; unmeasured.
# Give LIBERO's environment as env.python. An episode keeps up to 110 MB of frames: 140 GB in all.
env:
  count: 4  # of each task
  partial_resets: 3
  max_steps: 280
  tasks:
    - {id: libero/libero_spatial/0}
    - {id: libero/libero_spatial/1}
    - {id: libero/libero_spatial/2}
    - {id: libero/libero_spatial/3}
    - {id: libero/libero_spatial/4}
    - {id: libero/libero_spatial/5}
    - {id: libero/libero_spatial/6}
    - {id: libero/libero_spatial/7}
    - {id: libero/libero_spatial/8}
    - {id: libero/libero_spatial/9}
stages: [online, distill]
tuning: {cache_gb: 4.0, checkpointing: true}
online:
  method: ppo
  curriculum: 0.5
  rounds: 20
  ppo: {warm_up: 3}
device: cuda
