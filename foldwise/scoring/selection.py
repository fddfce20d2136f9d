"""Some of the scored rows."""

from dataclasses import fields

import numpy as np

from foldwise.scoring.outcome import Scored


def select(scored: Scored, which: np.ndarray) -> Scored:
    """The rows at these positions, or under this mask."""
    return Scored(*(getattr(scored, field.name)[which] for field in fields(scored)))
