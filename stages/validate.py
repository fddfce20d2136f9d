"""Great Expectations and the leak checks look at the table. Bad data stops here."""

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.errors import UserError
from foldwise.params import Params
from foldwise.reports.data import data_report
from foldwise.storage import write_text
from foldwise.validation.rules import kept_rules
from stages import run_stage


def main(params: Params) -> None:
    dataset = Dataset.read(paths.INGEST)
    validation = pipeline.validate(dataset, params, kept_rules(paths.KEPT_SUITE, dataset.table))
    write_text(paths.DATA_REPORT, data_report(dataset, validation))
    if not validation.passed:
        raise UserError(f"{validation.message()}\nThe rows are shown in {paths.DATA_REPORT}.")
    validation.write(paths.VALIDATE / "validation.json")
    print(*validation.summary(), sep="\n")


if __name__ == "__main__":
    run_stage(main)
