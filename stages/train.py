"""One member per fold is trained, all at once, and the run is logged."""

from pathlib import Path

from foldwise import paths, pipeline
from foldwise.data.schema import Dataset
from foldwise.ensemble.defaults import plan_networks
from foldwise.environment import keep_compiled
from foldwise.features.encoder import Encoded
from foldwise.params import Params
from foldwise.split import Split
from foldwise.tracking.runs import log_training, start_run, working_on
from foldwise.tracking.store import open_store
from foldwise.training import progress, refits, written_params
from stages import run_stage


def main(params: Params) -> None:
    encoded, home = Encoded.read(paths.ENCODE), paths.home_of(Path())
    plans, checkpoints = plan_networks(encoded, params), home / paths.CHECKPOINTS
    for own in (plan.model for plan in plans if plan.model.kind == "keras"):
        paths.require_inside(paths.NETWORKS, own.function.reference, "model.networks")
    keep_compiled(home / paths.COMPILED)
    with open_store() as store:
        run_id = start_run(store, encoded.source, written_params(encoded, params, plans))
        with working_on(store.client, run_id):
            with progress() as observe:
                trained = pipeline.train(encoded, params, plans, observe, checkpoints)
            rows = Dataset.read(paths.INGEST), Split.read(paths.SPLIT)
            if refits(encoded, params):
                with progress(title="Refitting") as observe:
                    trained = pipeline.refit(*rows, trained, params, observe, checkpoints)
            pipeline.remember(*rows, trained).write(paths.TRAIN)
            log_training(store, run_id, paths.TRAIN)
    print(*trained.summary(), sep="\n")


if __name__ == "__main__":
    run_stage(main)
