"""Each row gets a place: the test set, or one of the folds."""

from foldwise import paths
from foldwise.params.file import Params
from foldwise.sampling.split import split_rows
from foldwise.stage import run_stage
from foldwise.tables.dataset import Dataset


def main(params: Params) -> None:
    split = split_rows(Dataset.read(paths.INGEST), params.split)
    split.write(paths.SPLIT)
    print(*split.notes, sep="\n")


if __name__ == "__main__":
    run_stage(main)
