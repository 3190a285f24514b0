# Read before every other config. A run adds a data set and a network: --config modelnet10 --config gcnn
seed_everything: 0
model: pcinterp.recipes.lightning_modules.Classifier
data: pcinterp.recipes.datamodules.CloudData
trainer:
  max_epochs: 20
  log_every_n_steps: 10
  enable_model_summary: false
checkpoint:
  monitor: val/accuracy
  mode: auto # max for accuracies; min for losses, sensitivities and non-smoothness
  filename: best
analysis:
  every_n_epochs: 20
