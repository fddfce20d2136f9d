from typing import get_args

import numpy as np
import pytest
from samples import customers, prepared

from foldwise.ensemble.defaults import fitted_task, plan_networks
from foldwise.nn.backend import TENSORFLOW, keras, setting, tf
from foldwise.nn.models import dropout
from foldwise.nn.trainer import PADDING, Data, MemberMuon, Trainer
from foldwise.ops import NUMPY
from foldwise.params import Activation

TEXTBOOK = {
    "model.networks": ["plain"],
    "model.hidden": [5, 4],
    "model.dropout": 0.0,
    "train.batch_size": 100,
    "train.patience": None,
    "encode.categories": "one_hot",
}


def trainer_of(ready, plan):
    encoded, task = ready.encoded, fitted_task(ready.encoded, ready.params)
    data = Data.of(encoded, task, np.zeros(task.width))
    return Trainer(plan, encoded.members, task, data)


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
    encoded, task = ready.encoded, fitted_task(ready.encoded, ready.params)
    [plan], y = plan_networks(encoded, ready.params), task.training_target(encoded.rows.y)
    x = encoded.inputs_of(0, np.arange(len(y))).matrix()
    trainer = trainer_of(ready, plan)
    start = [variable.numpy() for variable in trainer.network.named.values()]
    rows = trainer.shuffled_rows(0)
    assert (rows[-1] == PADDING).any()  # the last batch is short
    epochs = [trainer.epoch(rows, np.full(len(rows), 0.01)) for _ in range(2)]

    losses = []
    for member in range(3):
        layers = [keras.layers.Dense(width, "relu") for width in (5, 4)]
        last = keras.layers.Dense(task.width, output)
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
        for ours, theirs in zip(trainer.network.named.values(), stock.get_weights(), strict=True):
            np.testing.assert_allclose(
                ours.numpy()[member].reshape(theirs.shape), theirs, atol=2e-5
            )
    assert float(epochs[-1][0]["train_loss"]) == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize(("name", "values"), [("step", [0, 0, 1, 1]), ("sign", [-1, -1, 1, 1])])
def test_hard_activations_pass_the_gradient_straight_through(name, values):
    x = tf.Variable([-3.0, -0.5, 0.5, 3.0])
    with tf.GradientTape() as tape:
        y = getattr(TENSORFLOW, name)(x)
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


def test_muon_moves_each_members_matrix_as_keras_own_moves_a_lone_one():
    rng = np.random.default_rng(0)
    start, *gradients = rng.normal(size=(4, 3, 12, 5)).astype(np.float32)
    gradients = [each * np.float32([[[1]], [[100]], [[0.01]]]) for each in gradients]
    matrix, other = keras.Variable(start), keras.Variable(start)
    muon = MemberMuon([matrix], 0.02, setting(0.1))
    for gradient in gradients:
        muon.apply([tf.constant(gradient)] * 2, [matrix, other])

    settings = {"adam_beta_2": 0.95, "adam_lr_ratio": 1.0, "momentum": 0.9, "ns_steps": 3}
    for member in range(3):
        alone = [keras.Variable(start[member]), keras.Variable(start[member].ravel())]
        stock = keras.optimizers.Muon(0.02, weight_decay=0.1, adam_weight_decay=0.1, **settings)
        for gradient in gradients:
            stock.apply(
                [tf.constant(gradient[member]), tf.constant(gradient[member].ravel())], alone
            )
        np.testing.assert_allclose(matrix.numpy()[member], alone[0], atol=1e-5)
        np.testing.assert_allclose(other.numpy()[member].ravel(), alone[1], atol=1e-5)
    assert np.abs(matrix.numpy() - other.numpy()).max() > 0.01


@pytest.mark.parametrize("kind", ["bins", "periodic", "additive"])
def test_a_step_follows_the_numerical_gradient_of_the_numpy_forward_pass(kind):
    exact = {"train.optimizer": "sgd", "train.batch_size": "all", "train.patience": None}
    model = {"model.networks": [kind], "model.dropout": 0.0, "model.activation": "tanh"}
    ready = prepared(customers(), exact | model | {"split.folds": 3})
    encoded, [plan] = ready.encoded, plan_networks(ready.encoded, ready.params)
    trainer, task, rng = trainer_of(ready, plan), encoded.schema.task, np.random.default_rng(0)
    for (
        variable
    ) in trainer.network.named.values():  # away from the start, where gates are all equal
        variable.assign_add(rng.normal(0, 0.05, variable.shape))
    before = {name: np.float64(v.numpy()) for name, v in trainer.network.named.items()}
    rows = trainer.shuffled_rows(0)
    trainer.epoch(rows, np.ones(1))

    def loss(weights, member):
        own = rows[0, member]
        outputs = plan.model.predictor(weights)(encoded.inputs_of(member, own))[member]
        return task.loss(encoded.rows.y[own], task.predictions(outputs))

    for name, variable in trainer.network.named.items():
        for member in range(3):
            direction = rng.normal(size=variable.shape)
            up, down = (before | {name: before[name] + h * direction} for h in (1e-6, -1e-6))
            expected = (loss(up, member) - loss(down, member)) / 2e-6
            found = np.sum((before[name] - variable.numpy())[member] * direction[member])
            assert found == pytest.approx(expected, rel=1e-3, abs=1e-5), name


@pytest.mark.parametrize("name", get_args(Activation))
def test_each_activation_is_the_same_in_numpy_and_in_tensorflow(name):
    x = np.float32([[-100, -2, -0.3, 0, 0.7, 3, 100]])
    with np.errstate(all="raise", under="ignore"):
        found = getattr(NUMPY, name)(x)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, getattr(TENSORFLOW, name)(tf.constant(x)), 1e-6, 1e-6)
