# ingest -> validate -> split -> augment -> encode -> train -> evaluate
# Each stage lists the data, code and parameters that it uses, so an edit reruns no more than it must.

stages:
  ingest:
    cmd: python -m stages.ingest
    params: [data]
    deps: ["${data.path}", data/raw, stages/ingest.py, foldwise/tables, foldwise/memory.py,
           foldwise/params, foldwise/paths.py, foldwise/stored.py]
    outs: [data/ingest]

  validate:
    cmd: python -m stages.validate
    params: [validate]
    deps: [data/ingest, expectations, stages/validate.py, foldwise/checks, foldwise/tables,
           foldwise/sampling/copies.py, foldwise/reports/data.py, foldwise/reports/page.py,
           foldwise/reports/templates, foldwise/params, foldwise/paths.py, foldwise/stored.py]
    outs: [data/validate, reports/data.html]

  split:
    cmd: python -m stages.split
    params: [split]
    deps: [data/ingest, data/validate, stages/split.py, foldwise/sampling/split.py,
           foldwise/sampling/copies.py, foldwise/sampling/places.py, foldwise/tables/dataset.py,
           foldwise/tables/schema.py, foldwise/params, foldwise/paths.py, foldwise/stored.py]
    outs: [data/split]

  augment:
    cmd: python -m stages.augment
    params: [augment]
    deps: [data/ingest, data/split, stages/augment.py, foldwise/sampling/augment.py,
           foldwise/sampling/added.py, foldwise/sampling/places.py, foldwise/tables/dataset.py,
           foldwise/tables/schema.py, foldwise/memory.py, foldwise/params, foldwise/paths.py,
           foldwise/stored.py]
    outs: [data/augment]

  encode:
    cmd: python -m stages.encode
    params: [encode]
    deps: [data/ingest, data/split, data/augment, stages/encode.py, foldwise/features,
           foldwise/scoring, foldwise/checks/drift.py, foldwise/sampling/added.py,
           foldwise/sampling/places.py, foldwise/tables/dataset.py, foldwise/tables/schema.py,
           foldwise/memory.py, foldwise/params, foldwise/paths.py, foldwise/stored.py]
    outs: [data/encode]

  train:
    cmd: python -m stages.train
    params: [model, train, decision]
    deps: [data/ingest/source.json, data/encode, stages/train.py, foldwise/training,
           foldwise/network, foldwise/predictor.py, foldwise/tracking, foldwise/features,
           foldwise/scoring, foldwise/checks/drift.py, foldwise/sampling/added.py,
           foldwise/sampling/places.py, foldwise/tables, foldwise/memory.py, foldwise/params,
           foldwise/paths.py, foldwise/stored.py]
    outs: [data/train]

  evaluate:
    cmd: python -m stages.evaluate
    params: [evaluate]
    deps: [data/ingest, data/split, data/encode/baselines.npz, data/train, reports/data.html,
           stages/evaluate.py, foldwise/evaluation, foldwise/reports, foldwise/scoring,
           foldwise/predictor.py, foldwise/network, foldwise/features, foldwise/tracking,
           foldwise/training/record.py, foldwise/checks/drift.py, foldwise/sampling/places.py,
           foldwise/tables, foldwise/spreadsheets.py, foldwise/params, foldwise/paths.py,
           foldwise/stored.py]
    outs: [reports/report.html, reports/plots]
    metrics:
      - reports/metrics.json: {cache: false}

plots:
  - Learning curves:
      template: linear
      x: epoch
      y: {reports/plots/learning.csv: [train_loss, cv_loss]}
  - reports/plots/images
