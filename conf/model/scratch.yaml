defaults:
  - api

_target_: mlplab.models.ScratchMLP
