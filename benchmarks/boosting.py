"""mlplab's two table recipes beside CatBoost, LightGBM and RealMLP. See docs/boosting.md."""

import argparse
import json
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from real_tables import SOURCES, split
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from timing import run

from mlplab.machine import usable_cores

RECIPES = {"default": ["data=table"], "table_best": ["experiment=table_best"]}
PEERS = ["CatBoost", "LightGBM", "RealMLP"]


def error(task, truth, predicted, classes):
    """1 - AUC for two classes, log loss for more, and RMSE for a regression."""
    if task == "regression":
        return root_mean_squared_error(truth, predicted)
    truth = truth.astype(str).map({str(name): i for i, name in enumerate(classes)})
    if task == "binary":
        return 1 - roc_auc_score(truth, predicted[:, 1])
    return log_loss(truth, predicted / predicted.sum(1, keepdims=True), labels=range(len(classes)))


def peer(method, validation, name):
    """With its default settings, on one thread. It returns its error and its CPU seconds."""
    import catboost
    import lightgbm
    import pytabkit

    train, test = split(name, validation)
    task, x = SOURCES[name].task, pd.concat([train, test]).drop(columns="y")
    text = []
    for column in x:
        try:
            x[column] = pd.to_numeric(x[column])
        except ValueError:
            x[column] = x[column].astype(object).fillna("").astype(str).astype("category")
            text.append(column)
    kind = "Regressor" if task == "regression" else "Classifier"
    if method == "CatBoost":
        quiet = {"verbose": 0, "allow_writing_files": False}
        model = getattr(catboost, f"CatBoost{kind}")(thread_count=1, cat_features=text, **quiet)
    elif method == "LightGBM":
        model = getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1)
    else:
        model = getattr(pytabkit, f"RealMLP_TD_{kind}")(n_threads=1, random_state=0, device="cpu")
        for column in x.columns[x.isna().any()]:  # it takes no missing numbers
            x[f"{column}_missing"] = x[column].isna().astype(float)
            x[column] = x[column].fillna(x[column].iloc[: len(train)].mean())
    known, new = x.iloc[: len(train)], x.iloc[len(train) :]
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.fit(known, train.y.to_numpy(float if task == "regression" else str))
    seconds = time.process_time() - started
    if task == "regression":
        return error(task, test.y, np.ravel(model.predict(new)), None), seconds
    return error(task, test.y, model.predict_proba(new), model.classes_), seconds


def ours(recipe, validation, name, seed):
    """Through the command line, on every core. It never sees the test rows' targets."""
    train, test = split(name, validation)
    task = SOURCES[name].task
    data = ["data.path=train.csv", "data.target=y", "data.test_fraction=0", "hydra.run.dir=run"]
    data.append("data.task=regression" if task == "regression" else "data.task=classification")
    data.append(f"seed={seed}")
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.drop(columns="y").to_csv(Path(folder, "new.csv"), index=False)
        seconds, _ = run(["-m", "mlplab", "train", "trainer=cpu", *RECIPES[recipe], *data], folder)
        run(["-m", "mlplab", "predict", "run", "new.csv", "-o", "answers.csv"], folder)
        answers = pd.read_csv(Path(folder, "answers.csv"))
    if task == "regression":
        return error(task, test.y, answers.prediction, None), seconds
    probabilities = answers.filter(regex="^p_")
    classes = [column.removeprefix("p_") for column in probabilities]
    return error(task, test.y, probabilities.to_numpy(), classes), seconds


def show(found, tables):
    print("| Table | " + " | ".join(found) + " |\n" + "|---" * (len(found) + 1) + "|")
    for name in tables:
        cells = (f"{own[name][0]:.4g} in {own[name][1]:.1f} s" for own in found.values())
        print(f"| {name} | " + " | ".join(cells) + " |")
    for method, own in found.items() if "CatBoost" in found else ():
        ratios = [own[name][0] / found["CatBoost"][name][0] for name in tables]
        wins = sum(ratio < 1 for ratio in ratios)
        print(f"{method}: {geometric_mean(ratios):.3f} times CatBoost's error; wins {wins}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    methods = [*RECIPES, *PEERS]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--tables", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    parser.add_argument("--seed", type=int, default=0, help="of mlplab's networks")
    args = parser.parse_args()
    for name in args.tables:
        split(name)  # so that every download is over before anything is timed
    found = {}
    for method in args.methods:
        if method in RECIPES:
            results = [ours(method, args.validation, name, args.seed) for name in args.tables]
        else:
            with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
                results = list(pool.map(partial(peer, method, args.validation), args.tables))
        found[method] = dict(zip(args.tables, results, strict=True))
        print(method, json.dumps(found[method]), file=sys.stderr, flush=True)
    show(found, args.tables)


if __name__ == "__main__":
    main()
