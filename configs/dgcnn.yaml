model:
  init_args: {arch: dgcnn, optimizer: sgd, lr: 0.1, label_smoothing: 0.2}
trainer:
  max_epochs: 250
