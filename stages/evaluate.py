"""The saved model and the baselines score the test rows. The reports complete the run."""

from contextlib import nullcontext
from pathlib import Path

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.features.encoder import Encoded
from foldwise.params import Params
from foldwise.reports.run import write_run_reports
from foldwise.split import Split
from foldwise.storage import write_text
from foldwise.tracking.runs import DELETED, log_evaluation, reported, run_of, working_on
from foldwise.tracking.store import open_store
from foldwise.training import Trained
from stages import run_stage


def main(params: Params) -> None:
    with open_store() as store:
        run_id = run_of(store, paths.TRAIN)
        with working_on(store.client, run_id) if run_id else nullcontext():
            dataset, split = Dataset.read(paths.INGEST), Split.read(paths.SPLIT)
            encoded, trained = Encoded.read(paths.ENCODE), Trained.read(paths.TRAIN)
            kept = paths.home_of(Path()) / paths.CHECKPOINTS
            evaluation = pipeline.evaluate(dataset, split, encoded, trained, params, kept)
            write_run_reports(evaluation, trained.record, paths.REPORTS)
            write_text(paths.REPORTED, reported(trained.record.fingerprint, paths.REPORTS))
            if run_id:
                log_evaluation(store.client, run_id, paths.REPORTS)
    where = run_id and f"compare run {run_id[:8]} with foldwise compare or foldwise ui."
    print(*evaluation.summary(), f"See {paths.RUN_REPORT}; {where or DELETED}", sep="\n")


if __name__ == "__main__":
    run_stage(main)
