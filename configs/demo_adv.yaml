# Goes after demo.yaml, and starts from that run: add --model.init_from <its last.ckpt>
model:
  class_path: pcinterp.recipes.lightning_modules.AdversarialClassifier
  init_args:
    lr: 0.005
    max_angle: 0.4
    rotation_attack: [4, 0.4, 1.5708] # fewer steps than the paper's, for time
    translation_attack: [1, 0.3, 0.3]
data:
  init_args: {batch_size: 16}
trainer:
  max_epochs: 30
analysis:
  every_n_epochs: 15
checkpoint:
  monitor: val/rotated_accuracy
