"""TensorFlow and Keras, imported quietly, and the operations of ops.py in them."""

from foldwise.environment import library_settings
from foldwise.errors import UserError
from foldwise.ops import Ops

with library_settings(KERAS_BACKEND="tensorflow"):  # whatever the user's keras.json says
    import keras
    import tensorflow as tf

if keras.backend.backend() != "tensorflow":
    raise UserError(
        f"Keras is running on {keras.backend.backend()}, and foldwise trains on TensorFlow. "
        "Set KERAS_BACKEND=tensorflow, and start Python again."
    )


def _straight_through(x: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """`value`, which has no slope anywhere, with the gradient of x clipped to -1..1."""
    slope = tf.clip_by_value(x, -1.0, 1.0)
    return tf.stop_gradient(value) + (slope - tf.stop_gradient(slope))


TENSORFLOW = Ops(
    abs=tf.abs,
    clip=tf.clip_by_value,
    concatenate=tf.concat,
    constant=tf.constant,
    exp=tf.exp,
    floor=tf.floor,
    log=tf.math.log,
    matmul=tf.matmul,
    maximum=tf.maximum,
    mean=tf.reduce_mean,
    minimum=tf.minimum,
    reshape=tf.reshape,
    row_numbers=lambda x: tf.range(tf.shape(x, tf.int64)[0]),
    sqrt=tf.sqrt,
    sum=tf.reduce_sum,
    take=tf.gather,
    tile=tf.tile,
    to_float=lambda x: tf.cast(x, tf.float32),
    to_index=lambda x: tf.cast(x, tf.int64),
    transpose=tf.transpose,
    zeros_like=tf.zeros_like,
    sign=lambda x: _straight_through(x, tf.sign(x)),
    step=lambda x: _straight_through(x, tf.cast(x > 0, x.dtype)),
    **{
        name: keras.activations.get(name)
        for name in ("elu", "linear", "relu", "selu", "sigmoid", "silu", "softmax", "tanh")
    },
)


def setting(value: float) -> tf.Variable | None:
    """None for 0. As a constant, each new value would mean compiling the loop again."""
    return tf.Variable(value, dtype=tf.float32, trainable=False) if value else None
