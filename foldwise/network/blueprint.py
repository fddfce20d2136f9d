"""What it takes to build a network and to train it, with nothing left as `auto`."""

from foldwise.params.training import Activation, Initializer, NetworkKind, Optimizer, Schedule
from foldwise.stored import Frozen


class Blueprint(Frozen):
    kind: NetworkKind
    members: int
    widths: tuple[int, int, int, int]  # of the four parts of Inputs
    vectors: int  # rows in the table of category embeddings
    image: tuple[int, int, int] | None
    bins: tuple[tuple[float, ...], ...]  # for each number, the edges of its bins
    bin_centres: tuple[float, ...]  # for each bin, its mean over the training rows
    waves: int  # periodic features for each number
    hidden: tuple[int, ...]
    activations: tuple[Activation, ...]  # one for each hidden layer
    dropout: float
    input_dropout: float
    outputs: int  # 1 for regression, and for two classes with a sigmoid
    prior: tuple[float, ...]  # added to the outputs, so that training starts from the class shares
    initializer: Initializer
    bias_initializer: Initializer


class Regimen(Frozen):
    optimizer: Optimizer
    learning_rate: float
    schedule: Schedule
    weight_decay: float
    sparsity: float
    batch_size: int
    epochs: int
    patience: int | None
    seed: int
