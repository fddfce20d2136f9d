"""Convolutions for images, as dense layers over patches, so that one product serves all members."""

import numpy as np
import tensorflow as tf

from foldwise.network.blueprint import Blueprint
from foldwise.network.layers import Dense, MemberLayer

# For each block: the window, in cells of 2 x 2 pixels, and the channels. The last is repeated.
BLOCKS = ((3, 16), (2, 32))
SMALLEST_SIDE = 8


class Convolutions(MemberLayer):
    """Blocks of stride 2, until the image is small. Takes and gives flat rows."""

    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        super().__init__("convolutions")
        assert blueprint.image
        self.image = height, width, channels = blueprint.image
        self.windows: list[int] = []
        self.blocks: list[Dense] = []
        while min(height, width) >= SMALLEST_SIDE:
            window, out = BLOCKS[min(len(self.blocks), len(BLOCKS) - 1)]
            shape = (4 * window**2 * channels, out)
            self.blocks.append(Dense(f"block_{len(self.blocks) + 1}", shape, blueprint, rng))
            self.windows.append(window)
            height, width, channels = height // 2 - window + 1, width // 2 - window + 1, out
        self.width = height * width * channels

    def call(self, x: tf.Tensor) -> tf.Tensor:
        members = x.shape[0]
        x = tf.reshape(x, [-1, *self.image])  # [members * rows, height, width, channels]
        for window, block in zip(self.windows, self.blocks, strict=True):
            height, width = x.shape[1] // 2, x.shape[2] // 2
            cells = tf.nn.space_to_depth(x[:, : 2 * height, : 2 * width], 2)
            height, width = height - window + 1, width - window + 1
            corners = np.ndindex(window, window)
            patches = tf.concat([cells[:, i : i + height, j : j + width] for i, j in corners], -1)
            x = tf.nn.relu(block(tf.reshape(patches, [members, -1, patches.shape[-1]])))
            x = tf.reshape(x, [-1, height, width, block.width])
        return tf.reshape(x, [members, -1, self.width])
