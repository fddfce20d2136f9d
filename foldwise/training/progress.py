"""A bar in a terminal; a few plain lines anywhere else."""

import sys
import threading
import time
from typing import Self

from tqdm import tqdm

BAR = "Training {percentage:3.0f}%|{bar:30}| {remaining} left{postfix}"
LINES = 4


class Progress:
    """An observer of training, for the networks that it is told of."""

    def __init__(self, networks: int) -> None:
        self._networks = networks
        self._latest: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()
        self._started, self._lines = time.monotonic(), 0
        self._bar = tqdm(
            total=1, bar_format=BAR, file=sys.stdout, disable=None, leave=False, smoothing=0
        )

    def __call__(self, network: str, done: float, loss: float) -> None:
        with self._lock:
            self._latest[network] = done, loss
            shares, losses = zip(*self._latest.values(), strict=True)
            share, best = sum(shares) / self._networks, f"best loss {min(losses):.4f}"
            if not self._bar.disable:
                self._bar.set_postfix_str(best, refresh=False)
                self._bar.update(share - self._bar.n)
            elif int(share * LINES) > self._lines:
                self._lines = int(share * LINES)
                seconds = time.monotonic() - self._started
                print(f"Training {share:4.0%} after {seconds:.0f} s, {best}", flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
