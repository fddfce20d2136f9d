credit: Sakar, Polat, Katircioglu and Kastro (2019), UCI Machine Learning Repository, CC BY 4.0
download:
  url: https://raw.githubusercontent.com/sharmaroshan/Online-Shoppers-Purchasing-Intention/0931bd2eec33bdce081df574ae2f801110d2e1f4/online_shoppers_intention.csv
  sha256: b3055ee355f59134d851d32641183cb4a8b45def7124d2f50442a042f358e0d9
params:
  data.path: data/raw/shoppers.csv
  data.target: Revenue
  data.categorical: [OperatingSystems, Browser, Region, TrafficType]
tutorial_download: # a copy with 14 incomplete rows
  url: https://raw.githubusercontent.com/menaceonzenith/online-shoppers-intentions/f628b67b07cfd1b7816dd5d2a1487bfda0764b77/online_shoppers_intention.csv
  sha256: 9cda002173422ffbd455fbedcb378cd8b7cea1e6b727faaa39aec08d087d8120
tutorial:
  data.categorical: []
  data.drop: [ProductRelated, BounceRates]
  data.incomplete_rows: drop
  split.folds: 5 # the single network is validated on one of them
  augment.method: oversample
  augment.ratio: 0.7686 # 8,000 buyers per 10,408 others
  encode.numbers: none
  encode.categories: label
  model.hidden: [64, 128, 256]
  train.learning_rate: 0.0001
  train.batch_size: 25
  train.epochs: 600
