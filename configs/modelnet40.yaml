data:
  class_path: pcinterp.recipes.datamodules.ModelNet
  init_args: {root: data, variant: 40}
