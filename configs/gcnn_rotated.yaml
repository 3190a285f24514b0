# The first stage of gcnn_adv.
model:
  init_args: {arch: gcnn, optimizer: sgd, lr: 0.1, label_smoothing: 0.2, max_angle: 3.1416}
trainer:
  max_epochs: 100
