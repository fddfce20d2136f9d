"""One network per fold is trained, all at once, and the run is logged."""

from foldwise import paths
from foldwise.features.encoded import Encoded
from foldwise.network.compiled import keep_compiled
from foldwise.params.file import Params
from foldwise.stage import run_stage
from foldwise.tables.dataset import Source
from foldwise.training.plan import plan_networks
from foldwise.training.progress import Progress


def main(params: Params) -> None:
    from foldwise.tracking.records import log_training
    from foldwise.tracking.runs import start_run, working_on
    from foldwise.tracking.store import open_store

    source, encoded = Source.read(paths.INGEST / "source.json"), Encoded.read(paths.ENCODE)
    plans = plan_networks(encoded, params.model, params.train)
    keep_compiled(paths.project_root() / paths.COMPILED)
    with open_store() as client:
        run_id = start_run(client, source, params.of_training())
        with working_on(client, run_id):
            from foldwise.training.saving import save_training
            from foldwise.training.train import train_model

            with Progress(len(plans)) as progress:
                checkpoints = paths.project_root() / paths.CHECKPOINTS
                trained = train_model(encoded, plans, params.decision, progress, checkpoints)
            save_training(trained, encoded, source, params)
            log_training(client, run_id)
    print(*trained.lines(), sep="\n")


if __name__ == "__main__":
    run_stage(main)
