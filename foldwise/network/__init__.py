"""Layers, networks and the compiled loop. Only this package imports TensorFlow."""

import os
from importlib.metadata import version

os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever the user's keras.json says
# Unless asked, XLA leaves AVX-512 unused, and copies some weights in every step.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_copy_insertion_use_region_analysis=true",
)


def tensorflow_version() -> str:
    """Without importing it."""
    try:
        return version("tensorflow-cpu")
    except ModuleNotFoundError:
        return version("tensorflow")
