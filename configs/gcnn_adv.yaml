# The paper starts this from gcnn_rotated: add --model.init_from <that run>/checkpoints/last.ckpt
model:
  class_path: pcinterp.recipes.lightning_modules.AdversarialClassifier
  init_args: {arch: gcnn, optimizer: sgd, lr: 0.1, label_smoothing: 0.2, max_angle: 3.1416}
data:
  init_args: {batch_size: 16}
trainer:
  max_epochs: 400
checkpoint:
  monitor: val/rotated_accuracy
