model:
  init_args: {arch: pointnet, optimizer: adam, lr: 0.001, decay_epochs: 20}
trainer:
  max_epochs: 200
