"""The geometry of a small chart. The `chart` macro in templates/charts.html draws it as SVG."""

from dataclasses import dataclass

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 330, 10, 236  # the plotting area, in a view of 344 by 280
ACCENT, SECOND, GUIDE, PALE = "#2563ab", "#d9730d", "#8a94a3", "#b4c9e4"
PALETTE = (ACCENT, SECOND, "#17714a", "#b3261e", "#7a4fb5", "#0e8a9a")


@dataclass(frozen=True)
class Series:
    x: np.ndarray
    y: np.ndarray
    colour: str = ACCENT
    name: str = ""  # in the legend, if it has one
    style: str = "line"  # or "guide" (dashed), "dots" (large), "cloud" (small and faint)


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float

    @classmethod
    def around(cls, label: str, *values: np.ndarray) -> "Axis":
        finite = np.concatenate([each[np.isfinite(each)] for each in values])
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        slack = 0.04 * (high - low or abs(high) or 1)
        return cls(label, low - slack, high + slack)

    def place(self, values: np.ndarray, start: int, end: int) -> np.ndarray:
        return np.interp(values, [self.low, self.high], [start, end]).round(1)

    def ticks(self, start: int, end: int) -> list[tuple[float, str]]:
        """Up to six round values: where each goes, and its text."""
        rough = (self.high - self.low) / 5
        steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
        step = steps[steps >= rough * 0.999][0]
        values = step * np.arange(np.ceil(self.low / step), self.high / step + 1e-6)
        unit, suffix = (1e6, "M") if step >= 5e5 else (1e3, "k") if step >= 1e3 else (1, "")
        texts = [f"{value / unit:.7g}{suffix}" if value else "0" for value in values]
        return list(zip(self.place(values, start, end).tolist(), texts, strict=True))


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    caption: str = ""

    box = (LEFT, RIGHT, TOP, BOTTOM)

    def path(self, series: Series) -> str:
        """SVG path data. A dot is a line of no length with round ends."""
        finite = np.isfinite(series.y)
        x = self.x.place(series.x[finite], LEFT, RIGHT)
        y = self.y.place(series.y[finite], BOTTOM, TOP)
        if series.style in ("dots", "cloud") or len(x) == 1:
            return "".join(f"M{a:g} {b:g}h0" for a, b in zip(x, y, strict=True))
        travelled = np.cumsum(np.hypot(np.diff(x, prepend=0), np.diff(y, prepend=0)))
        visible = np.diff(travelled // 1, prepend=-1) > 0  # a point per pixel is enough
        points = " ".join(f"{a:g} {b:g}" for a, b in zip(x[visible], y[visible], strict=True))
        return f"M{points}" if points else ""
