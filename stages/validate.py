"""Great Expectations and the leak checks look at the table. Bad data stops here."""

from foldwise import paths
from foldwise.errors import UserError
from foldwise.params.file import Params
from foldwise.stage import run_stage
from foldwise.tables.dataset import Dataset


def main(params: Params) -> None:
    from foldwise.checks.validation import validate
    from foldwise.reports.data import write_data_report

    dataset = Dataset.read(paths.INGEST)
    validation = validate(dataset, params.validation, paths.KEPT_SUITE)
    write_data_report(dataset, validation, paths.DATA_REPORT)
    if not validation.passed:
        raise UserError(f"{validation.message()}\nThe rows are shown in {paths.DATA_REPORT}.")
    validation.write(paths.VALIDATE / "validation.json")
    print(*validation.lines(), sep="\n")


if __name__ == "__main__":
    run_stage(main)
