hydra:
  run:
    dir: tpe
  sweep:
    dir: tpe
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra_plugins.mlplab_plugins.launcher.StackedLauncher
  sweeper:
    _target_: hydra_plugins.mlplab_plugins.sweeper.MlplabSweeper
    params: {}
  help:
    app_name: mlplab train
    header: "Train one MLP or, with -m, every combination of the values that you list.\n\n
      \ mlplab train data=spirals model.hidden_sizes=64x64\n  mlplab train -m model.hidden_sizes=64,256x128
      optimizer.lr=0.03,0.1\n"
    footer: Use --hydra-help for Hydra's own flags.
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.sweep.dir=tpe
    - hydra.run.dir=tpe
    task:
    - search=tpe
    - search.trials=4
    - search.batch=2
    - data=spirals
    - data.rows=60
    - model.hidden_sizes=4
    - optimizer.lr=0.03077
    - trainer.max_epochs=3
    - trainer=cpu
    - workers=1
  job:
    name: train
    chdir: null
    override_dirname: data.rows=60,data=spirals,model.hidden_sizes=4,optimizer.lr=0.03077,search.batch=2,search.trials=4,search=tpe,trainer.max_epochs=3,trainer=cpu,workers=1
    id: '1'
    num: 1
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /project
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /project/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: /project/tpe/1
    choices:
      experiment: null
      data: spirals
      search: tpe
      trainer: cpu
      schedule: constant
      optimizer: sgd
      model: api
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: mlplab
      hydra/launcher: stacked
      hydra/output: default
  verbose: false
