"""The five tutorials as people write them: pandas, scikit-learn and `keras.fit`.

recipes.py runs this in a process of its own, with TensorFlow's defaults. It prints JSON.
The shoppers tutorial oversamples before it splits. That is a leak, and it exists only here.
"""

import json
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize

# Hidden layers, optimiser, batch size, epochs
RECIPES = {
    "shoppers": ([64, 128, 256], lambda: keras.optimizers.Adam(0.0001), 25, 600),
    "churn": ([6, 6], keras.optimizers.Adam, 32, 100),
    "pima": ([8, 10], keras.optimizers.Adam, 10, 100),
    "mnist": ([250, 150], keras.optimizers.Adam, 32, 10),
    "banknote": ([4, 4, 4, 4], lambda: keras.optimizers.SGD(0.3), 2000, 100),
}


def load(name: str, path: Path) -> list[np.ndarray]:
    """x_train, x_test, y_train, y_test."""
    if name == "mnist":
        with np.load(path) as arrays:
            images = [normalize(arrays[key].reshape(-1, 784)) for key in ("x_train", "x_test")]
            return [*images, arrays["y_train"], arrays["y_test"]]
    table = pd.read_csv(path, header=None if name == "banknote" else 0)
    if name == "shoppers":
        table = table.dropna().drop(columns=["ProductRelated", "BounceRates"])
        buyers = table[table["Revenue"]].sample(8000, replace=True, random_state=0)
        table = pd.concat([table[~table["Revenue"]], buyers])
        for column in ("Month", "VisitorType"):
            table[column] = pd.factorize(table[column], sort=True)[0]
    y = table.pop(table.columns[-1]).to_numpy(int)
    if name == "churn":
        table = pd.get_dummies(table.iloc[:, 3:].assign(Gender=table["Gender"] == "Male"))
    x_train, x_test, *ys = train_test_split(table.to_numpy(float), y, test_size=0.2, random_state=0)
    if name in ("churn", "pima"):
        scaler = StandardScaler().fit(x_train)
        x_train, x_test = scaler.transform(x_train), scaler.transform(x_test)
    return [x_train, x_test, *ys]


def build(name: str, inputs: int, **compiling: object) -> keras.Model:
    hidden, optimizer, _, _ = RECIPES[name]
    classes = {"mnist": 10, "banknote": 2}.get(name, 1)
    activations = ["relu"] * len(hidden) + ["softmax" if classes > 1 else "sigmoid"]
    if name == "banknote":
        activations[-2] = "sigmoid"

    def start() -> dict[str, object]:
        if name == "banknote":
            parts = ("kernel_initializer", "bias_initializer")
            return {part: keras.initializers.TruncatedNormal(stddev=1) for part in parts}
        return {"kernel_initializer": "random_uniform"} if name == "mnist" else {}

    layers = zip([*hidden, classes], activations, strict=True)
    model = keras.Sequential(
        [keras.Input([inputs]), *(keras.layers.Dense(*s, **start()) for s in layers)]
    )
    loss = "sparse_categorical_crossentropy" if classes > 1 else "binary_crossentropy"
    model.compile(optimizer(), loss, metrics=["accuracy"], **compiling)
    return model


def fit(name: str, model: keras.Model, x: np.ndarray, y: np.ndarray, epochs: int) -> np.ndarray:
    """The seconds of each epoch."""
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    validation = 0.2 if name == "shoppers" else 0
    model.fit(x, y, RECIPES[name][2], epochs, 0, [clock], validation_split=validation)
    return np.diff(ends)


def main(name: str, path: str) -> None:
    keras.utils.set_random_seed(0)
    x, x_test, y, y_test = load(name, Path(path))
    x = x.astype(np.float32)
    model = build(name, x.shape[1])
    epochs = fit(name, model, x, y, RECIPES[name][3])
    tuned = fit(name, build(name, x.shape[1], jit_compile=True, steps_per_execution=256), x, y, 6)
    scores = model.predict(x_test, verbose=0)
    decided = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5
    result = {
        "accuracy": metrics.accuracy_score(y_test, decided),
        "seconds": epochs.sum(),
        "epoch": np.median(epochs[1:]),
        "tuned_epoch": np.median(tuned[1:]),
    }
    if name == "shoppers":
        result["f1"] = metrics.f1_score(y_test, decided)
        result["roc_auc"] = metrics.roc_auc_score(y_test, scores)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
