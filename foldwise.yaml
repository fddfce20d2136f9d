# For dvc.yaml: every stage depends on these. In a project from `foldwise init`, both are its pins.
code: foldwise
stack: uv.lock
