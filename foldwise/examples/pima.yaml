credit: >-
  Smith, Everhart, Dickson, Knowler and Johannes (1988); data of the US National Institute of
  Diabetes and Digestive and Kidney Diseases
params:
  data.path: data/raw/pima.csv
  data.target: Outcome
tutorial:
  encode.numbers: standard
  model.hidden: [8, 10]
  train.batch_size: 10
  train.epochs: 100
