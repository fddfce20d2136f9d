"""Each row goes to the test set, or to one of the folds."""

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.params import Params
from stages import run_stage


def main(params: Params) -> None:
    split = pipeline.split(Dataset.read(paths.INGEST), params)
    split.write(paths.SPLIT)
    print(*split.notes, sep="\n")


if __name__ == "__main__":
    run_stage(main)
