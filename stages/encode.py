"""Encoders are fitted outside the test set, and the training rows become arrays.

The baselines are fitted here too: they need these arrays, and not the network's parameters.
"""

from foldwise import paths
from foldwise.checks.drift import profile
from foldwise.features.encoded import encode_rows
from foldwise.params.file import Params
from foldwise.sampling.added import Augmented
from foldwise.sampling.places import Split
from foldwise.scoring.baselines import fit_baselines
from foldwise.stage import run_stage
from foldwise.tables.dataset import Dataset


def main(params: Params) -> None:
    dataset, split = Dataset.read(paths.INGEST), Split.read(paths.SPLIT)
    encoded = encode_rows(dataset, split, Augmented.read(paths.AUGMENT), params.encode)
    encoded.write(paths.ENCODE)
    profile(dataset.table.iloc[split.training], dataset.schema).write(paths.PROFILE)
    print(f"{len(encoded.y):,} rows of {sum(encoded.inputs.widths):,} inputs")

    test = encoded.encoder.apply(dataset.table.iloc[split.test], encoded.rates)
    labels, x, y = dataset.schema.labels, encoded.original_inputs.matrix(), encoded.original_y
    fit_baselines(labels, x, y, test.matrix()).write(paths.BASELINES)


if __name__ == "__main__":
    run_stage(main)
