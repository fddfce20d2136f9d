"""What each model.effort blends. A setting here yields to one that the user has chosen."""

from typing import Any, NamedTuple

Networks = tuple[dict[str, Any], ...]  # as model.networks can list them


class Effort(NamedTuple):
    for_classes: Networks
    for_numbers: Networks
    learners: tuple[str, ...]
    epochs: float = 1  # times the usual number
    length: float = 1  # times the other learners' usual work


BINS, PERIODIC, ADDITIVE = ({"kind": kind} for kind in ("bins", "periodic", "additive"))
SMALL = BINS | {"hidden": [64, 64]}
SPARSE = SMALL | {"sparsity": 0.15, "dropout": 0.0}  # for a rule in a few columns among many
FREE = {"sparsity": 0.0, "dropout": 0.0}  # for a table with little noise
WIDE = {"hidden": [256, 256]}
LEARNERS = ("trees", "random_trees", "forest", "linear")

EFFORTS = {
    "quick": Effort((SMALL,), (SMALL,), ("trees", "linear"), epochs=0.7, length=0.6),
    "standard": Effort(
        (BINS, PERIODIC, SPARSE, ADDITIVE), (BINS, PERIODIC, SMALL | FREE), LEARNERS
    ),
    "thorough": Effort(
        (BINS, PERIODIC, SPARSE, ADDITIVE, BINS | WIDE | {"dropout": 0.3}, PERIODIC | FREE),
        (BINS, PERIODIC, BINS | WIDE | FREE, PERIODIC | WIDE | FREE),
        LEARNERS,
        epochs=2,
        length=2,
    ),
}
