# Sort three cubes as the words say, from two cameras, with a small SmolVLA on SmolVLM2's weights.
env:
  id: embodied/Sort-v0
  count: 64
  options: {sensors: [rgb]}
demonstrations: 700
policy:
  head: flow
  steps: 4
  temperature: 0.0
  vla: {layers: 3, vision_layers: 1, size: 64, expert_width: 0.15, self_attention: false}
tuning: {stride: 4, cache_gb: 6.0}
imitate: {updates: 10000, batch: 48, rate: 8e-4}
critics: {privileged: true, width: 192}
collection: {noise: 0.1}
offline:
  rounds: 2
  improvement: {rate: 1e-4, climb: 0.05}
  reimitation: {rate: 1e-4}
online:
  rounds: 4
  off_policy:
    improvement: {rate: 1e-4, climb: 0.02}
    residual: {reach: 0.1}
distill: {lessons: 6, updates: 300, batch: 48, rate: 2e-4}
evaluation: {interim: 64}
