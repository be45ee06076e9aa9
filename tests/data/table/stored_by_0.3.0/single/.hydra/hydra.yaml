hydra:
  run:
    dir: single
  sweep:
    dir: single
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
  mode: RUN
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.run.dir=single
    - hydra.sweep.dir=single
    task:
    - data=table
    - data.path=clinic.csv
    - data.target=mark
    - model.hidden_sizes=4
    - trainer.max_epochs=4
    - trainer=cpu
    - workers=1
    - watch=false
    - optimizer.lr=0.05
  job:
    name: train
    chdir: null
    override_dirname: data.path=clinic.csv,data.target=mark,data=table,model.hidden_sizes=4,optimizer.lr=0.05,trainer.max_epochs=4,trainer=cpu,watch=false,workers=1
    id: ???
    num: ???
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
    - path: /mlplab/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: /project/single
    choices:
      experiment: null
      data: table
      search: grid
      trainer: cpu
      schedule: cosine
      optimizer: adamw_table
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
