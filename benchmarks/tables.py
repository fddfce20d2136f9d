"""The benchmark tables, each as a training file and a test file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import datasets

# Tables that no default was chosen on: file, target, and the columns that give it away.
WILD = (
    ("Bank_Personal_Loan_Modelling.xlsx", "Personal Loan", []),
    ("car_insurance_claim.csv", "CLAIM_FLAG", ["CLM_AMT"]),
    ("german_credit_data.csv", "Risk", []),
    ("SeoulBikeData.csv", "Seasons", ["Date"]),
    ("Sleep_health_and_lifestyle_dataset.csv", "Sleep Disorder", []),
    ("winequality-red.csv", "quality", []),
    ("SeoulBikeData.csv", "Rented Bike Count", ["Date"]),
    ("Consumo_cerveja.csv", "Consumo de cerveja (litros)", ["Data"]),
)


@dataclass(frozen=True)
class Case:
    name: str
    fold: int
    settings: dict[str, Any]  # only what describes the data


def cases(group: str, scratch: Path) -> Iterator[Case]:
    """`group` is benchmark, regression or wild."""
    folder = datasets() / group
    if group == "wild":
        for file, target, leaks in WILD:
            settings = {"data.path": str(folder / file), "data.target": target, "data.drop": leaks}
            yield Case(f"{Path(file).stem[:14]}: {target[:12]}", 0, settings)
        return
    for name, facts in json.loads((folder / "index.json").read_text()).items():
        path = folder / f"{name}.csv.gz"
        settings = {
            "data.target": facts["target"],
            "data.categorical": facts.get("categorical", []),
        }
        if group == "regression":
            yield Case(name, 0, settings | {"data.path": str(path)})
            continue
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        folds = np.array(table.pop("fold"), int)
        for fold in facts["test_folds"]:
            files = {key: scratch / f"{name}_{fold}_{key}.csv" for key in ("path", "test")}
            table[folds != fold].to_csv(files["path"], index=False)
            table[folds == fold].to_csv(files["test"], index=False)
            yield Case(name, fold, settings | {f"data.{k}": str(v) for k, v in files.items()})
