# PB_T50_RS, the hardest variant, unless you add one such as --data.variant OBJ_BG
data:
  class_path: pcinterp.recipes.datamodules.ScanObjectNN
  init_args: {root: data/scanobjectnn}
