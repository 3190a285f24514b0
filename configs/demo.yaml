# A small GCNN on the built-in shapes.
model:
  init_args:
    arch: gcnn
    options: {k: 10, widths: [32, 32], embedding: 128, head_widths: [64], dropout: 0.1}
    optimizer: adamw
    lr: 0.01
    label_smoothing: 0.2
    max_stretch: 1.15
    max_shift: 0.05
data:
  init_args: {root: shapes, num_points: 256}
trainer:
  max_epochs: 12
analysis:
  every_n_epochs: 6
