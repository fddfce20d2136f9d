# Edit, run `dvc repro`, and compare the runs with `foldwise compare` or `mlflow ui`.
# `auto` follows from the shape of the data; each run logs what it became.
# docs/parameters.md explains every key.

data:
  path: data/raw/pima.csv     # CSV, TSV, Excel, Parquet, JSON Lines, ARFF or .npz
  target: Outcome             # the column to predict
  test: null                  # a test file in data/raw, in place of a split
  weight: null                # a column of sample weights
  task: auto                  # auto, classification, regression
  drop: []                    # columns to leave out
  categorical: []             # columns of numbers that are really codes
  kinds: {}                   # overrule a column's kind: {notes: text, ref: identifier}
  missing: []                 # more spellings of a blank: [unknown, -999]
  derive: null                # your function that adds columns: features/FILE.py:FUNCTION
  incomplete_rows: keep       # keep, drop
  header: auto                # auto, true, false
  sheet: null                 # a workbook's sheet
  encoding: auto              # auto, or a name such as cp1251
  decimal: auto               # auto, ".", ","
  dates: auto                 # auto, day_first, month_first

validate:
  columns: {}                 # {Age: {min: 0, max: 120}}; also values, max_missing, unique.
                              # Quote a date, as in min: "2015-01-01": DVC fails on a bare one
  expectations: []            # any Great Expectations type: [{type: ..., column: ...}]
  allow_leaks: []             # columns that may give the target away
  allow_shared_rows: false    # go on if the test file repeats many training rows

split:
  test_share: 0.2             # of the rows; the test set only reports
  folds: auto                 # auto (5, or 10 for a small table), a number, or 1 for no validation
  group: auto                 # auto, null, or a column whose rows stay together, such as a patient's id
  time: auto                  # auto, null, or a column by which the test set and the folds look ahead
  seed: 0                     # which rows go where

augment:
  method: none                # none, oversample, undersample, smote, noise, shift
  ratio: 1.0                  # smaller class over largest; for noise and shift, copies per row
  strength: 0.1               # noise: of a column's deviation; shift: of an image's side

encode:
  numbers: auto               # auto, robust, standard, range, unit_length, none
  categories: auto            # auto, one_hot, label
  label: []                   # categories to label-encode, whatever the line above says
  missing: flag               # a blank number becomes: flag (median and a flag), median, zero

model:
  effort: standard            # quick, standard, thorough
  minutes: null               # a time limit for training
  networks: auto              # auto, or just these: bins, periodic, additive, convolution, plain,
                              # or your own Keras model, as networks/FILE.py:FUNCTION
  learners: auto              # auto, or a list to blend in: trees, random_trees, forest, linear
  ensemble: true              # one member per fold; false trains a single one
  hidden: auto                # auto, or layer widths: [64, 32]; [] is the single perceptron
  activation: relu            # relu, silu, elu, selu, tanh, sigmoid, softmax, linear, step, sign; or a list
  output: auto                # auto (one sigmoid for two classes), softmax
  dropout: auto               # auto, or a share of the units
  initializer: glorot_uniform # also he_normal, lecun_normal, random_uniform, truncated_normal, zeros
  bias_initializer: zeros     # the same choices

train:
  loss: auto                  # for a number: auto, squared, huber, poisson, tweedie, gamma
  optimizer: muon             # muon, adam, rmsprop, sgd
  learning_rate: 0.02         # about 0.003 suits adam and rmsprop
  schedule: cosine            # cosine, constant
  weight_decay: auto          # shrinks every weight towards zero
  sparsity: auto              # shrinks whole inputs (group lasso), which mutes useless columns
  batch_size: auto            # auto, all, or a number of rows
  epochs: auto                # auto, or the most to run
  patience: auto              # epochs to wait for a better one; null runs all and keeps the last
  averaging: true             # keep a moving average of the weights
  refit: auto                 # once scored, learn from the test rows too; auto: by time, or with few groups
  seed: 0                     # initial weights, order of the rows, dropout

decision:
  calibrate: true             # weigh the learners and fit their confidence, out of fold
  positive: auto              # auto, or the class that precision and recall are about
  threshold: 0.5              # or the best for f1, mcc, accuracy, balanced_accuracy; or
                              # the cheapest for {false_positive: 1, false_negative: 5}

evaluate:
  slices: []                  # columns to break the scores down by
  importance: true            # permutation importance of each column

tune:                         # what `foldwise tune` tries: a list of choices, or a span
  model:
    hidden: [[64, 64], [256], [128, 128], [64, 64, 64]]
    dropout: {low: 0.0, high: 0.5}
  train:
    learning_rate: {low: 0.003, high: 0.06, log: true}
    weight_decay: {low: 0.01, high: 1.0, log: true}
    sparsity: {low: 0.0, high: 0.1}
