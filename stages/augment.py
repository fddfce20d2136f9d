"""Training rows are added. Each stays in the fold of the rows it came from."""

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.params import Params
from foldwise.split import Split
from stages import run_stage


def main(params: Params) -> None:
    added = pipeline.augment(Dataset.read(paths.INGEST), Split.read(paths.SPLIT), params)
    added.write(paths.AUGMENT)
    print(added.summary())


if __name__ == "__main__":
    run_stage(main)
