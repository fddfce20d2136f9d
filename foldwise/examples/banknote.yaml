credit: Lohweg (2012), Banknote Authentication, UCI Machine Learning Repository
download:
  url: https://raw.githubusercontent.com/jbrownlee/Datasets/d20fcb6402ae34e653d4513b00f39257bb37ed7f/banknote_authentication.csv
  sha256: d0539aaed2139ba7a587b3e34fb345ce503ff7d5d33dbf9912d8e195ce425cb9
params:
  data.path: data/raw/banknote.csv
  data.target: column_5
tutorial:
  encode.numbers: none
  model.hidden: [4, 4, 4, 4]
  model.activation: [relu, relu, relu, sigmoid]
  model.output: softmax
  model.initializer: truncated_normal
  model.bias_initializer: truncated_normal
  train.optimizer: sgd
  train.learning_rate: 0.3
  train.batch_size: all
  train.epochs: 100
