# Arguments of Lightning's Trainer. null leaves one at its default.
accelerator: auto
max_epochs: 10
precision: null
gradient_clip_val: null

# The stacked engine cannot honour the rest: setting one selects the autograd engine.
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
