# The real SmolVLM2's first layers. Every part runs, and none for long.
cores: 1
env: {id: "toy:Told-v0", count: 16}
policy:
  head: flow
  steps: 3
  horizon: 3
  execute: 2
  vla: {layers: 2, vision_layers: 1, size: 64, expert_width: 0.1, bins: 16, self_attention: false}
imitate: {updates: 300, batch: 16, rate: 1e-3}
critics: {width: 32, batch: 32}
collection: {leap: 0.5}
offline:
  rounds: 1
  critic_updates: 10
  improvement: {states: 16, updates: 3, batch: 16}
  residual: {states: 32, updates: 3, width: 32, batch: 16}
  reimitation: {updates: 3, batch: 16}
  gate: {width: 32, batch: 32, states: 16, rollouts: 4, model_updates: 10, fqe_updates: 5}
online:
  rounds: 1
  episodes: 16
  off_policy:
    imitation: {updates: 3, batch: 16, rate: 1e-4}
    critic_updates: 10
    improvement: {states: 16, updates: 3, batch: 16}
    residual: {states: 32, updates: 3, width: 32, batch: 16}
distill: {lessons: 1, states: 128, updates: 60, batch: 16, rate: 1e-3}
evaluation: {episodes: 32, trial: 16, videos: 0}
