_target_: null # or a class of your own, such as torch.optim.Adagrad
name: adamw
lr: 0.001
weight_decay: 0.01
l1: 0.0 # each step moves every parameter towards zero by this times lr
beta1: 0.9
beta2: 0.999
eps: 1.0e-8
