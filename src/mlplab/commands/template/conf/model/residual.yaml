_target_: my_model.Residual
units: 32
blocks: 2
