data:
  class_path: pcinterp.recipes.datamodules.ShapeNetPart
  init_args: {root: data/shapenet_part, variant: 16}
