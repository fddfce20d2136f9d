"""How TensorFlow uses the processor."""

from contextlib import suppress

import psutil
import tensorflow as tf

WORTH_SHARING = 2e8  # multiply-adds in a step; threads slow a smaller one down


def share_cores(networks: int, work: float) -> None:
    """Networks train side by side, which scales better than splitting each small product."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    with suppress(RuntimeError):  # only a process's first training can choose
        threads = max(1, cores // networks) if work > WORTH_SHARING else 1
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(max(cores, networks))
