_target_: null # or a class of your own, such as torch.optim.Adagrad
name: adamw
lr: 0.001
weight_decay: 0.01
beta1: 0.9
beta2: 0.999
eps: 1.0e-8
