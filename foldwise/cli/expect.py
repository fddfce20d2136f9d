"""foldwise expect"""

from foldwise import paths
from foldwise.checks.kept import keep_suite
from foldwise.errors import UserError
from foldwise.params.file import load_params
from foldwise.tables.ingest import ingest


def run() -> None:
    params = load_params()
    if paths.KEPT_SUITE.exists():
        raise UserError(f"{paths.KEPT_SUITE} may hold your edits. Delete it to infer it anew.")
    keep_suite(ingest(params.data), paths.KEPT_SUITE)
    print(f"Wrote {paths.KEPT_SUITE}. From now on, validate holds the data to it.")
