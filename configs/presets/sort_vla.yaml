# Sort three cubes as the words say, from two cameras, with a small SmolVLA on SmolVLM2's weights.
env:
  id: embodied/Sort-v0
  count: 64
  options: {sensors: [rgb]}
demonstrations: 700
stages: [imitate, online, distill]
policy:
  head: flow
  steps: 4
  temperature: 0.0
  vla: {layers: 3, vision_layers: 1, size: 64, expert_width: 0.15, self_attention: false}
tuning: {stride: 4, cache_gb: 7.0}
imitate: {updates: 10000, batch: 48, rate: 8e-4}
critics: {privileged: true, width: 192, lookahead: 2}
collection: {candidates: 1, noise: 0.0, leap: 0.5}
offline: {critic_updates: 3000}
online:
  rounds: 11
  off_policy:
    critic_updates: 1200
    recent: 20000
    imitation: {updates: 400, batch: 48, rate: 3e-4}
    improvement: null  # its small steps cost more precision than they gain
    residual: {updates: 0, states: 64}
distill: {lessons: 3, updates: 400, batch: 48, rate: 2e-4}
evaluation: {interim: 64}
