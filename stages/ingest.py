"""The user's file becomes one typed table, with a note of what was read as what."""

from pathlib import Path

from foldwise import paths
from foldwise.errors import UserError
from foldwise.params.file import Params
from foldwise.stage import run_stage
from foldwise.tables.ingest import ingest
from foldwise.tables.summary import summary


def main(params: Params) -> None:
    test = params.data.test
    if test and not Path(test).absolute().is_relative_to(paths.RAW.absolute()):
        raise UserError(
            f'data.test is "{test}", where DVC would not notice a change. Put it in {paths.RAW}, '
            "as foldwise use --test does."
        )
    dataset = ingest(params.data)
    dataset.write(paths.INGEST)
    print(*summary(dataset), sep="\n")


if __name__ == "__main__":
    run_stage(main)
