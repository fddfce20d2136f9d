import numpy as np
import pytest
from samples import customers, prepared

from foldwise.network.layers import activation, dropout, setting
from foldwise.network.loop import PADDING, Data, Loop
from foldwise.network.model import Network
from foldwise.training.fit import epoch_rows
from foldwise.training.plan import plan_networks

import keras  # isort: skip  (foldwise must set TensorFlow up first)
import tensorflow as tf  # isort: skip

TEXTBOOK = {
    "model.networks": ["plain"],
    "model.hidden": [5, 4],
    "model.dropout": 0.0,
    "train.batch_size": 100,
    "train.patience": None,
    "encode.categories": "one_hot",
}


@pytest.mark.parametrize(
    ("changes", "optimizer", "output", "loss"),
    [
        ({"train.optimizer": "adam"}, keras.optimizers.Adam, "sigmoid", "binary_crossentropy"),
        (
            {"train.optimizer": "sgd", "model.output": "softmax"},
            keras.optimizers.SGD,
            "softmax",
            "sparse_categorical_crossentropy",
        ),
        (
            {"train.optimizer": "rmsprop", "data.target": "cost (€)"},
            keras.optimizers.RMSprop,
            None,
            "mse",
        ),
    ],
)
def test_each_member_gets_the_updates_of_keras_own_training_step(changes, optimizer, output, loss):
    ready = prepared(
        customers(), TEXTBOOK | changes | {"train.weight_decay": 0.1, "split.folds": 3}
    )
    encoded, [plan] = (
        ready.encoded,
        plan_networks(ready.encoded, ready.params.model, ready.params.train),
    )
    x, y = encoded.original_inputs.matrix(), encoded.y if output else np.float32(encoded.y / 50)
    network = Network(plan.blueprint)
    start = network.get_weights()
    data = Data.of(encoded.inputs, y, np.zeros(plan.blueprint.outputs))
    loop = Loop(network, plan.regimen, data, [np.zeros(0, int)] * 3)
    rows = epoch_rows([encoded.training_rows(member) for member in range(3)], plan.regimen, 0)
    assert (rows[-1] == PADDING).any()  # the last batch is short
    epochs = [loop.epoch(rows, np.full(len(rows), 0.01)) for _ in range(2)]

    losses = []
    for member in range(3):
        layers = [keras.layers.Dense(width, "relu") for width in (5, 4)]
        last = keras.layers.Dense(plan.blueprint.outputs, output)
        stock = keras.Sequential([keras.Input(x.shape[1:]), *layers, last])
        stock.set_weights(
            [w[member].reshape(v.shape) for w, v in zip(start, stock.weights, strict=True)]
        )
        stepper = optimizer(0.01, weight_decay=0.1)
        stepper.exclude_from_weight_decay(var_names=["bias"])
        stock.compile(stepper, loss, run_eagerly=True)
        for _ in epochs:
            real = [batch[batch != PADDING] for batch in rows[:, member]]
            each = []
            for batch in real:
                stock.reset_metrics()
                each.append(stock.train_on_batch(x[batch], y[batch]))
        losses.append(np.average(each, weights=list(map(len, real))))
        for ours, theirs in zip(network.get_weights(), stock.get_weights(), strict=True):
            np.testing.assert_allclose(ours[member].reshape(theirs.shape), theirs, atol=2e-5)
    assert epochs[-1].scores["train_loss"] == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize(("name", "values"), [("step", [0, 0, 1, 1]), ("sign", [-1, -1, 1, 1])])
def test_hard_activations_pass_the_gradient_straight_through(name, values):
    x = tf.Variable([-3.0, -0.5, 0.5, 3.0])
    with tf.GradientTape() as tape:
        y = activation(name)(x)
    assert y.numpy().tolist() == values
    assert tape.gradient(y, x).numpy().tolist() == [0, 1, 1, 0]


def test_dropout_drops_its_share_anew_for_each_key():
    ones = tf.ones([5, 200, 100])
    first, second = (
        dropout(ones, setting(0.3), tf.constant(key, tf.uint32)).numpy() for key in (1, 2)
    )
    assert np.mean(first == 0) == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.02
