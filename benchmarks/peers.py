"""Train one peer on one table, and print its test loss and seconds as JSON.

accuracy.py runs this in an environment of its own, which has catboost, pytabkit and pyarrow.
"""

import json
import sys
import time

import numpy as np
import pandas as pd


def main(peer: str, path: str) -> None:
    x = pd.read_parquet(path)
    y, test = x.pop("__y__").to_numpy(), x.pop("__test__").to_numpy()
    categories = [name for name in x if x[name].dtype.kind not in "iuf"]
    x[categories] = x[categories].astype(str).fillna("blank").astype(object)
    regression = y.dtype.kind == "f"

    if peer == "catboost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostRegressor if regression else CatBoostClassifier
        model = kind(cat_features=categories, verbose=0, allow_writing_files=False)
    else:
        from pytabkit import RealMLP_TD_Classifier

        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, random_state=0)
    started = time.perf_counter()
    model.fit(x[~test], y[~test])
    seconds = time.perf_counter() - started

    if regression:
        loss = np.sqrt(np.mean(np.square(model.predict(x[test]) - y[test])))
    else:
        loss = -np.log(model.predict_proba(x[test])[np.arange(test.sum()), y[test]]).mean()
    print(json.dumps({"loss": float(loss), "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
