"""One table through release 0.1.0, for benchmarks.arena, which runs this in a copy of that code."""

import json
import sys
import time

import foldwise.training.train  # noqa: F401  (no side's imports are timed)

from benchmarks.harness import Prepared

for line in sys.stdin:
    prepared, started = Prepared.of(json.loads(line)), time.perf_counter()
    trained = prepared.train()
    seconds, metrics = time.perf_counter() - started, prepared.test_metrics(trained)
    print(json.dumps({"seconds": seconds, **metrics}), flush=True)
