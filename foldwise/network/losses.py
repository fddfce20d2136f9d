"""What a network's outputs mean: a value, one logit for two classes, or a logit per class."""

import tensorflow as tf


def row_losses(outputs: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """[..., rows] from outputs [..., rows, outputs]. A float `y` is a regression's."""
    if y.dtype.is_floating:
        return tf.square(outputs[..., 0] - y)
    if outputs.shape[-1] == 1:
        return tf.nn.softplus(outputs[..., 0] * (1 - 2 * tf.cast(y, tf.float32)))
    return -tf.reduce_sum(tf.nn.log_softmax(outputs) * tf.one_hot(y, outputs.shape[-1]), axis=-1)


def row_scores(outputs: tf.Tensor, y: tf.Tensor, losses: tf.Tensor) -> dict[str, tf.Tensor]:
    """What the learning curves show, for each row."""
    if y.dtype.is_floating:
        return {"loss": losses}
    chosen = tf.argmax(logits(outputs), axis=-1, output_type=tf.int32)
    return {"loss": losses, "accuracy": tf.cast(chosen == y, tf.float32)}


def logits(outputs: tf.Tensor) -> tf.Tensor:
    """[..., classes]: a sigmoid's one logit is the second of two, the first being 0."""
    return tf.concat([tf.zeros_like(outputs), outputs], -1) if outputs.shape[-1] == 1 else outputs
