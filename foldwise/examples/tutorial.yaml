# What the five tutorial recipes share: one plain network that runs all its epochs.
model.networks: [plain]
model.ensemble: false
model.dropout: 0.0
train.schedule: constant
train.weight_decay: 0.0
train.patience: null
train.averaging: false
decision.calibrate: false
split.folds: 1
split.group: null
split.time: null
train.optimizer: adam
train.learning_rate: 0.001
