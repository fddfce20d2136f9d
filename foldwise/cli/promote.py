"""foldwise promote"""

from foldwise.errors import UserError
from foldwise.tracking.history import CHAMPION, History
from foldwise.tracking.store import open_store

OVERRULE = "The champion stays; --force overrules that."


def run(reference: str, experiment: str | None, force: bool) -> None:
    with open_store() as client:
        history = History.of(client, experiment)
        challenger, champion = history.find(reference), history.aliased(CHAMPION)
        name = f'"{challenger.info.run_name}"'
        if champion and champion.info.run_id == challenger.info.run_id:
            print(f"{name} is the champion already.")
            return
        if champion and not force:
            try:
                comparison = history.compare(challenger, champion)
            except UserError as reason:
                raise UserError(f"{reason} {OVERRULE}") from None
            sentence = comparison.sentence(name, "the champion")
            if comparison.verdict != "better":
                raise UserError(f"{sentence} {OVERRULE}")
            print(sentence)
        print(f"{name} is now the champion: {history.register(challenger, CHAMPION)}")
