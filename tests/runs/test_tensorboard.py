"""The real TensorBoard, started by `mlplab board`, reads a mixed sweep back."""

import json
import os
import re
import signal
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from support import SMALL, finish, leaderboard, record, result, spawn, wait_until


@contextmanager
def board(folder, stop):
    process = spawn(f"board {folder} --port 0")
    try:
        url = next(
            m[0] for line in process.stderr if (m := re.search(r"http://127\.0\.0\.1:\d+", line))
        )
        [tensorboard] = psutil.Process(process.pid).children()
        listening = [c for c in tensorboard.net_connections() if c.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}

        def get(path, **query):
            with build_opener(ProxyHandler({})).open(
                f"{url}/data/plugin/{path}?{urlencode(query)}"
            ) as reply:
                return json.load(reply)

        yield get
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
        assert not tensorboard.is_running()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        finish(process)


def test_hparams_and_scalars_of_a_mixed_sweep(train):
    axes = "model.hidden_sizes=[],8,16x4 model=api,scratch optimizer.lr=1,0.05 patience=null,5"
    sweep = train(f"-m {SMALL} {axes}")
    rows = {row["trial"]: row for row in leaderboard(sweep)}
    with board(sweep, signal.SIGINT) as get:
        wait_until(lambda: sum("best/epoch" in tags for tags in get("scalars/tags").values()) == 24)
        experiment = get("hparams/experiment", request=json.dumps({"experimentName": ""}))
        columns = {info["name"] for info in experiment["hparamInfos"]}
        assert columns >= {"model.hidden_sizes", "model", "optimizer.lr", "patience"}
        assert columns >= {"depth", "width", "parameters"}
        tags = [info["name"]["tag"] for info in experiment["metricInfos"]]
        assert tags[:5] == [
            "best/epoch",
            "best/train/acc",
            "best/train/loss",
            "best/val/acc",
            "best/val/loss",
        ]
        assert "hp_metric" not in tags

        for column in columns:  # sorting by a column of mixed types would be an HTTP 500
            request = {
                "allowedStatuses": ["STATUS_UNKNOWN"],
                "colParams": [{"hparam": column, "order": "ORDER_ASC"}],
                "sliceSize": 100,
            }
            groups = get("hparams/session_groups", request=json.dumps(request))["sessionGroups"]
            assert len(groups) == 24
        request["colParams"] = [{"hparam": column} for column in columns]
        for group in get("hparams/session_groups", request=json.dumps(request))["sessionGroups"]:
            name = group["sessions"][0]["name"]
            row, hparams = rows[name], group["hparams"]
            sizes = record(sweep / name)["config"]["model"]["hidden_sizes"]
            assert (hparams["depth"], hparams["width"]) == (len(sizes), max(sizes, default=0))
            assert hparams["parameters"] == int(row["parameters"])
            assert hparams["optimizer.lr"] == float(row["optimizer.lr"])
            assert (hparams["model"], hparams["model.hidden_sizes"]) == (
                row["model"],
                row["model.hidden_sizes"],
            )
            shown = {value["name"]["tag"]: value["value"] for value in group["metricValues"]}
            for tag in ("best/val/acc", "best/val/loss", "best/train/loss", "test/acc"):
                assert shown[tag] == pytest.approx(float(row[tag.removeprefix("best/")]), rel=1e-6)

            curve = get("scalars/scalars", run=name, tag="val/loss")
            assert [step for _, step, _ in curve] == [1, 2, 3]
            history = [epoch["val/loss"] for epoch in result(sweep / name)["history"]]
            assert [value for _, _, value in curve] == pytest.approx(history, rel=1e-6)


def test_curves_appear_while_training_runs(tmp_path):
    training = spawn("train -m data=spirals trainer.max_epochs=1000000 hydra.sweep.dir=run")
    try:
        wait_until(lambda: list(tmp_path.glob("run/0/*tfevents*")))
        with board("run", signal.SIGTERM) as get:
            wait_until(lambda: "val/acc" in get("scalars/tags").get("0", {}))
            assert get("scalars/scalars", run="0", tag="val/acc")
            assert training.poll() is None
    finally:
        os.killpg(training.pid, signal.SIGKILL)
        finish(training)
