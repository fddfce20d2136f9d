"""Encoders are fitted outside the test set, and the training rows become arrays."""

from foldwise import paths, pipeline
from foldwise.augment import Augmented
from foldwise.data.schema import Dataset
from foldwise.params import Params
from foldwise.split import Split
from stages import run_stage


def main(params: Params) -> None:
    dataset, split = Dataset.read(paths.INGEST), Split.read(paths.SPLIT)
    encoded = pipeline.encode(dataset, split, Augmented.read(paths.AUGMENT), params)
    encoded.write(paths.ENCODE)
    print(encoded.summary())


if __name__ == "__main__":
    run_stage(main)
