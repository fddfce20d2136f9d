"""The saved model scores the raw test rows. The report is written and the run completed."""

import json

from foldwise import paths
from foldwise.evaluation.evaluate import evaluate
from foldwise.params.file import Params
from foldwise.sampling.places import Split
from foldwise.scoring.baselines import Baselines
from foldwise.scoring.outcome import Scored
from foldwise.stage import run_stage
from foldwise.tables.dataset import Dataset
from foldwise.training.record import Training


def main(params: Params) -> None:
    from foldwise.predictor import Model
    from foldwise.reports.plots import write_plots
    from foldwise.reports.run import write_run_report
    from foldwise.tracking.records import current_run, log_evaluation
    from foldwise.tracking.runs import working_on
    from foldwise.tracking.store import open_store

    with open_store() as client, working_on(client, run_id := current_run(client)):
        dataset, split = Dataset.read(paths.INGEST), Split.read(paths.SPLIT)
        model, training = Model.read(paths.MODEL), Training.read(paths.TRAINING)
        rows = split.test
        predictions = model.outputs(dataset.table.iloc[rows])
        test = Scored(rows, dataset.y[rows], predictions, split.folds[rows], split.groups[rows])
        cv = Scored.read(paths.OUT_OF_FOLD) if training.cv_metrics else None
        baselines = Baselines.read(paths.BASELINES)
        result = evaluate(dataset, test, cv, model.task, model.outputs, baselines, params.evaluate)

        curves, notes = training.curves, list(split.notes)
        write_plots(result, curves, paths.PLOTS)
        write_run_report(result, curves, training.card, training.summary, notes, paths.RUN_REPORT)
        paths.METRICS.write_text(json.dumps(result.metrics, indent=2) + "\n")
        if by_class := result.classification_report():
            (paths.PLOTS / "classification_report.txt").write_text(by_class, encoding="utf-8")
        log_evaluation(client, run_id)
    print(*result.summary(), sep="\n")
    print(f"See {paths.RUN_REPORT}; compare run {run_id[:8]} with foldwise compare or foldwise ui.")


if __name__ == "__main__":
    run_stage(main)
