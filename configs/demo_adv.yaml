# Goes after demo.yaml.
model:
  class_path: pcinterp.recipes.lightning_modules.AdversarialClassifier
  init_args: {max_angle: 3.1416}
trainer:
  max_epochs: 30
analysis:
  every_n_epochs: 15
checkpoint:
  monitor: val/rotated_accuracy
