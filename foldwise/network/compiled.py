"""Keep XLA's compiled programs between runs. On a small table, compiling is most of the time."""

import hashlib
import os
import platform
from pathlib import Path

import numpy as np

from foldwise.network import tensorflow_version

MOST_PROGRAMS = 60  # of a few megabytes each


def keep_compiled(folder: Path) -> None:
    """Call this before TensorFlow is imported."""
    # The programs are machine code, so a copied project must not run them on another processor.
    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    machine = f"{platform.node()} {instructions} {tensorflow_version()} {os.environ['XLA_FLAGS']}"
    own = folder / hashlib.sha256(machine.encode()).hexdigest()[:12]
    own.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob("*/*.pb"), key=os.path.getmtime)[:-MOST_PROGRAMS]:
        old.unlink(missing_ok=True)
    os.environ.setdefault("TF_XLA_FLAGS", f'--tf_xla_persistent_cache_directory="{own}"')
