credit: Churn_Modelling.csv, widely shared on Kaggle; its author and licence are unknown
download:
  url: https://raw.githubusercontent.com/sharmaroshan/Churn-Modelling-Dataset/143fb57740dbde8bb764cd6b7287881079ddf6ee/Churn_Modelling.csv
  sha256: 3996cd1fa372e0db0cd9c0ebac35bbd4e8e3c65fb942bb010c826e7b1eeef0a0
params:
  data.path: data/raw/churn.csv
  data.target: Exited
  data.drop: [RowNumber, CustomerId, Surname]
tutorial:
  encode.numbers: standard
  encode.label: [Gender]
  model.hidden: [6, 6]
  train.batch_size: 32
  train.epochs: 100
