"""The user's file becomes one typed table, with a note of what was read as what."""

from foldwise import paths, pipeline
from foldwise.params import Params
from stages import run_stage


def main(params: Params) -> None:
    paths.require_inside(paths.RAW, params.data.test, "data.test")
    paths.require_inside(paths.FEATURES, params.data.derive, "data.derive")
    dataset = pipeline.ingest(params)
    dataset.write(paths.INGEST)
    print(*dataset.summary(), sep="\n")


if __name__ == "__main__":
    run_stage(main)
