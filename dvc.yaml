# ingest -> validate -> split -> augment -> encode -> train -> evaluate
# Each stage lists the data, scripts and parameters that it uses, so an edit reruns no more than it
# must. ${code} and ${stack} stand for foldwise and its libraries: a change of either reruns all.

vars: [foldwise.yaml]

stages:
  ingest:
    cmd: python -m stages.ingest
    params: [data]
    deps: ["${data.path}", data/raw, features, stages/ingest.py, "${code}", "${stack}"]
    outs: [data/ingest]

  validate:
    cmd: python -m stages.validate
    params: [validate, split.group, split.time]
    deps: [data/ingest, expectations, stages/validate.py, "${code}", "${stack}"]
    outs: [data/validate, reports/data.html]

  split:
    cmd: python -m stages.split
    params: [split]
    deps: [data/ingest, data/validate, stages/split.py, "${code}", "${stack}"]
    outs: [data/split]

  augment:
    cmd: python -m stages.augment
    params: [augment]
    deps: [data/ingest, data/split, stages/augment.py, "${code}", "${stack}"]
    outs: [data/augment]

  encode:
    cmd: python -m stages.encode
    params: [encode]
    deps: [data/ingest, data/split, data/augment, stages/encode.py, "${code}", "${stack}"]
    outs: [data/encode]

  train:
    cmd: python -m stages.train
    params: [model, train, decision]
    deps: [data/ingest, data/split, data/encode, networks, stages/train.py, "${code}", "${stack}"]
    outs: [data/train]

  evaluate:
    cmd: python -m stages.evaluate
    params: [{params.yaml: null}]  # all of it, so that a misspelt section is never passed over
    deps: [data/ingest, data/split, data/encode, data/train, reports/data.html, stages/evaluate.py,
           "${code}", "${stack}"]
    outs: [data/evaluate, reports/report.html, reports/plots]
    metrics:
      - reports/metrics.json: {cache: false}

plots:
  - Learning curves:
      template: linear
      x: epoch
      y: {reports/plots/learning.csv: [train_loss, cv_loss]}
  - reports/plots/images
