"""Training rows are added. Each stays in the fold of the rows it came from."""

from foldwise import paths
from foldwise.params.file import Params
from foldwise.sampling.augment import augment_rows
from foldwise.sampling.places import Split
from foldwise.stage import run_stage
from foldwise.tables.dataset import Dataset


def main(params: Params) -> None:
    added = augment_rows(Dataset.read(paths.INGEST), Split.read(paths.SPLIT), params.augment)
    added.write(paths.AUGMENT)
    if len(added.resting):
        print(f"{len(added.resting):,} rows of the larger classes are only validated on")
    else:
        print(f"{len(added.y):,} rows added")


if __name__ == "__main__":
    run_stage(main)
