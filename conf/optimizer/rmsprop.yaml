_target_: null # or a class of your own, such as torch.optim.Adagrad
name: rmsprop
lr: 0.001
weight_decay: 0.0
alpha: 0.99
momentum: 0.0
eps: 1.0e-8
