# Later entries win: a data set's recipe beats these defaults, and an experiment beats both.
defaults:
  - _self_
  - model: api
  - optimizer: sgd
  - schedule: constant
  - trainer: auto
  - search: grid
  - data: fashion_mnist
  - experiment: null
  - override hydra/launcher: stacked
  - override hydra/sweeper: mlplab
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
monitor: val/acc # picks the best epoch and the winner; val/loss breaks ties
decision: auto # which class to answer with: likeliest, or balanced, which suits val/balanced_acc
checkpoint: best # the epoch that counts: best (by the monitor), least_loss or last
average: 0.0 # validate and keep the weights' average over about this share of the latest epochs
init_from: null # a stored run, whose weights training starts from
patience: null # stop a trial after this many epochs without a new best
ensemble: false # end a sweep by choosing a blend, as `mlplab ensemble` does
engine: auto # auto, stacked or autograd
watch: auto # histograms, images and the graph in TensorBoard; auto means for a single run only
workers: null # a sweep's processes or a single run's threads; null means the usable cores
save_seconds: 30 # save state for `mlplab resume` at the first epoch end after this long

name: null # these three help to find a run again, and change no result
tags: []
notes: null

loss:
  _target_: null # or a loss of your own, such as torch.nn.HuberLoss
  label_smoothing: 0.0
  class_weight: null # balanced, a list in the order of the classes, or {name:weight}

metric: # one of your own, computed each epoch. monitor=val/metric ranks by it.
  _target_: null
  direction: null # max or min, whichever is better
  takes: null # answers, which is the default, or probabilities
  name: null # by default, the function's

hydra:
  job:
    name: train
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: ${hydra.job.num}
  help:
    app_name: mlplab train
    header: |
      Train one MLP or, with -m, every combination of the values that you list.

        mlplab train data=spirals model.hidden_sizes=64x64
        mlplab train -m model.hidden_sizes=64,256x128 optimizer.lr=0.03,0.1
    footer: Use --hydra-help for Hydra's own flags.
