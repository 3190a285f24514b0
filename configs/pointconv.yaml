model:
  init_args: {arch: pointconv, optimizer: sgd, lr: 0.01, decay_epochs: 30}
trainer:
  max_epochs: 400
