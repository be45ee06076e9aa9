seed: 0
monitor: val/acc
patience: null
engine: auto
watch: auto
workers: 1
save_seconds: 30
loss:
  label_smoothing: 0.0
model:
  _target_: mlplab.models.ApiMLP
  hidden_sizes: 6x5
  activation: relu
  init: auto
  bias_init: auto
  dropout: 0.0
  norm: layer
optimizer:
  name: adamw
  lr: 0.05
  weight_decay: 0.5
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-08
schedule:
  name: cosine
  warmup: 0.0
trainer:
  accelerator: cpu
  max_epochs: 6
  precision: null
  gradient_clip_val: null
  accumulate_grad_batches: null
  benchmark: null
  callbacks: null
  check_val_every_n_epoch: null
  detect_anomaly: null
  deterministic: null
  devices: null
  enable_model_summary: null
  enable_progress_bar: null
  fast_dev_run: null
  gradient_clip_algorithm: null
  inference_mode: null
  limit_test_batches: null
  limit_train_batches: null
  limit_val_batches: null
  log_every_n_steps: null
  logger: null
  max_steps: null
  max_time: null
  min_epochs: null
  min_steps: null
  num_sanity_val_steps: null
  overfit_batches: null
  plugins: null
  profiler: null
  strategy: null
  val_check_interval: null
search:
  name: grid
data:
  _target_: mlplab.data.Moons
  rows: 40
  noise: 0.1
  batch_size: 32
  val_fraction: 0.2
  split_seed: 0
  standardize: true
