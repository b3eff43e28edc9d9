# The same task with action tokens on SmolVLM-256M, and PPO; or online.method=grpo.
env:
  id: embodied/Sort-v0
  count: 64
  partial_resets: 1
  options: {sensors: [rgb]}
demonstrations: 500
stages: [imitate, online]
policy:
  head: parallel_tokens  # or tokens, which are decoded one by one
  temperature: 0.0
  vla: {model: HuggingFaceTB/SmolVLM-256M-Instruct, layers: 2, vision_layers: 1, size: 64, bins: 64}
tuning: {part: lora}
imitate: {updates: 8000, batch: 32, rate: 1e-3}
critics: {privileged: true}
online:
  method: ppo
  rounds: 10
  ppo: {rate: 2e-5, level: action, epochs: 1}
  grpo: {rate: 2e-5, level: token, epochs: 1}
evaluation: {interim: 200}
