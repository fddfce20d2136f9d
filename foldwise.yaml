# For dvc.yaml: every stage depends on these. In a project from `foldwise init`, both are its pins.
code: foldwise
stack: uv.lock
# Yours to set: that of the experiment and the registered model; null for the table's.
name: null
