credit: LeCun, Cortes and Burges, CC BY-SA 3.0
download:
  url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz
  sha256: 731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1
params:
  data.path: data/raw/mnist.npz
  data.target: label
  augment.method: shift
tutorial:
  augment.method: none
  encode.numbers: unit_length
  model.hidden: [250, 150]
  model.initializer: random_uniform
  train.batch_size: 32
  train.epochs: 10
