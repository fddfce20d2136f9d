"""Numbers and dates, to a scaled matrix with no blanks."""

import warnings
from typing import Self

import numpy as np
import pandas as pd

from foldwise.params.preparation import Scaling
from foldwise.stored import Frozen

SOFT_LIMIT = 3.0  # robust scaling squeezes values towards this many spreads from the median
HARD_LIMIT = 1e12  # far beyond ordinary data, yet its square still fits a float32
DATE_PARTS = ("days", "weekday", "day", "year_sin", "year_cos", "day_sin", "day_cos")


def date_parts(dates: pd.Series) -> np.ndarray:
    """[rows, 7] the trend and the calendar's cycles, as in DATE_PARTS."""
    moments = dates.to_numpy("datetime64[s]")
    day = np.timedelta64(1, "D")
    days = (moments - np.datetime64(0, "s")) / day
    of_month = np.floor((moments - moments.astype("datetime64[M]")) / day)
    of_year = 2 * np.pi * (moments - moments.astype("datetime64[Y]")) / day / 365.25
    of_day = 2 * np.pi * (days % 1)
    cycles = [np.sin(of_year), np.cos(of_year), np.sin(of_day), np.cos(of_day)]
    return np.column_stack([days, (np.floor(days) + 3) % 7, of_month, *cycles])


class Scaler(Frozen):
    scaling: Scaling
    fill: tuple[float, ...]  # per column, what a blank becomes
    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def fit(cls, values: np.ndarray, scaling: Scaling, zero_fill: bool) -> Self:
        """`values` is [rows, columns], with NaN for blanks."""
        centre, spread = np.zeros(values.shape[1]), np.ones(values.shape[1])
        with warnings.catch_warnings(action="ignore"):  # a column may be blank in all these rows
            quantiles = np.nanquantile(values, [0.25, 0.5, 0.75], axis=0).reshape(3, -1)
            low, median, high = quantiles
            if scaling == "robust":
                deviation = np.nanstd(values, axis=0)
                centre, spread = median, np.where(high > low, high - low, deviation)
            elif scaling == "standard":
                centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
            elif scaling == "range" and values.size:
                centre, spread = centre + np.nanmin(values), spread * np.ptp(np.nan_to_num(values))
        return cls(
            scaling=scaling,
            fill=np.nan_to_num(median * (not zero_fill)).tolist(),
            centre=np.nan_to_num(centre).tolist(),
            spread=np.where(spread > 0, spread, 1).tolist(),
        )

    def apply(self, values: np.ndarray) -> np.ndarray:
        z = np.where(np.isnan(values), self.fill, values)
        z -= self.centre
        z /= self.spread
        z = np.clip(z, -HARD_LIMIT, HARD_LIMIT, out=z).astype(np.float32)
        if self.scaling == "robust":
            z /= np.sqrt(1 + np.square(z / np.float32(SOFT_LIMIT)))
        elif self.scaling == "unit_length":
            z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)
        return z
