"""One script per DVC stage. Each imports a slow library only once params.yaml has passed."""

import gc

gc.set_threshold(200_000)  # collecting garbage while importing wastes a fifth of the time
