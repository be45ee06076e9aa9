_target_: null # or a class of your own, such as torch.optim.Adagrad
name: sgd
lr: 0.1
momentum: 0.0
nesterov: false
weight_decay: 0.0
