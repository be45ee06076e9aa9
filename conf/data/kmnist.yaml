defaults:
  - fashion_mnist

_target_: mlplab.data.KMNIST
