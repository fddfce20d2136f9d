"""How the network stands against the baselines."""

from dataclasses import dataclass, replace

from foldwise.scoring.baselines import MAJORITY, MEAN, Baselines
from foldwise.scoring.comparison import Comparison, Verdict, paired
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Task


@dataclass(frozen=True)
class Rival:
    name: str
    metrics: dict[str, float]  # on the test rows
    comparison: Comparison  # the network against it


def rivals(task: Task, test: Scored, baselines: Baselines) -> list[Rival]:
    found = []
    for name, predictions in baselines.predictions.items():
        # Under another threshold, the majority baseline might name the minority.
        its_task = task.model_copy(update={"threshold": 0.5}) if name == MAJORITY else task
        comparison = paired(task, test, replace(test, predictions=predictions))
        found.append(Rival(name, its_task.metrics(test.y, predictions), comparison))
    return found


def standing(rivals: list[Rival]) -> Verdict:
    """The least flattering of the verdicts."""
    verdicts = [rival.comparison.verdict for rival in rivals]
    return min(verdicts, key=("worse", "within noise", "better").index)


def in_words(rivals: list[Rival]) -> str:
    """One sentence, with the bad news first."""
    relations = {"worse": "is worse than", "within noise": "is within noise of", "better": "beats"}
    clauses = []
    for verdict, relation in relations.items():
        names = [f"the {rival.name}" for rival in rivals if rival.comparison.verdict == verdict]
        if names:
            listed = f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
            clauses.append(f"{relation} {listed}")
    return f"The network {'; it '.join(clauses)}."


def learned_nothing(rivals: list[Rival]) -> bool:
    """Whether the network fails to beat a guess that ignores the inputs."""
    return any(r.name in (MAJORITY, MEAN) and r.comparison.verdict != "better" for r in rivals)
