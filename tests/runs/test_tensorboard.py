"""A running TensorBoard reads runs back: as `mlplab board` serves them, and from the files."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from gzip import decompress
from pathlib import Path
from statistics import fmean
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from support import SMALL, finish, leaderboard, points, record, result, spawn, wait_until
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from mlplab import cli
from mlplab.analysis.board import snapshot
from mlplab.analysis.board.averages import store_averages
from mlplab.analysis.board.server import make_server
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.runs.curves import EventFile
from mlplab.runs.parcel import copies, pack, unpack
from mlplab.runs.run import Run
from mlplab.runs.trial import Trial

SWEEPS = {
    "monday/sweep": "model.hidden_sizes=[],16x4 model.activation=relu,tanh optimizer.lr=1,0.05 "
    "seed=0,1",
    "tuesday/sweep": "optimizer=sgd,adamw patience=null,5",
    "wednesday": "data=moons optimizer=adamw optimizer.beta2=0.9,0.99 model.hidden_sizes=4x4 "
    "model.dropout=0.1,[0.1,0.2]",
}
TRIALS = 16 + 4 + 4 + 4  # with the copy of Tuesday's


class Page:
    """What TensorBoard's pages ask its server."""

    def __init__(self, url):
        self.url = url.rstrip("/")

    def read(self, path, **query):
        with build_opener(ProxyHandler({})).open(f"{self.url}/{path}?{urlencode(query)}") as reply:
            content = reply.read()
            return decompress(content) if reply.headers["Content-Encoding"] == "gzip" else content

    def get(self, path, **query):
        return json.loads(self.read(f"data/plugin/{path}", **query))

    def runs(self):
        """Each run's name, by its folder."""
        return {name.split()[0]: name for name in json.loads(self.read("data/runs"))}

    def curve(self, folder, tag="val/loss"):
        return [point[2] for point in self.get("scalars/scalars", run=self.runs()[folder], tag=tag)]

    def columns(self):
        found = self.get("hparams/experiment", request="{}")
        return found["hparamInfos"], [info["name"]["tag"] for info in found["metricInfos"]]

    def rows(self, *columns):
        """By folder, in the order that these columns sort them, and only those that they keep."""
        request = {"allowedStatuses": ["STATUS_UNKNOWN"], "colParams": columns, "sliceSize": 99}
        rows = {}
        for group in self.get("hparams/session_groups", request=json.dumps(request))[
            "sessionGroups"
        ]:
            [session] = group["sessions"]
            metrics = {value["name"]["tag"]: value["value"] for value in group["metricValues"]}
            rows[session["name"].split()[0]] = group["hparams"] | metrics
        return rows


def by(tag):
    return {"metric": {"tag": tag}, "order": "ORDER_DESC"}


@contextmanager
def board(*folders, where=()):
    with make_server(snapshot.Folders(folders, where), 0) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield Page(server.get_url())
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def started(process):
    try:
        found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in process.stderr)
        yield Page(next(filter(None, found))[0])
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        finish(process)


def plain_tensorboard(folder):
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}"]
    command += ["--host=127.0.0.1", "--port=0", "--reload_interval=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return started(subprocess.Popen(command, start_new_session=True, **pipes))


@pytest.fixture(autouse=True)
def _look_at_every_request(monkeypatch):
    monkeypatch.setattr(snapshot, "_REST", 0)
    monkeypatch.setattr(snapshot, "_REST_PER_SECOND", 0)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for name, axes in SWEEPS.items():
        command = f"train -m trainer=cpu workers=1 {SMALL} {axes} hydra.sweep.dir={root / name}"
        assert cli.run(shlex.split(command)) == 0
    shutil.copytree(root / "tuesday", root / "copy")
    return root


@pytest.fixture(scope="module")
def served(study):
    with board(study) as page:
        yield page


@pytest.fixture(scope="module")
def plain(study):
    with plain_tensorboard(study) as page:
        wait_until(lambda: sum("average/val/acc" in row for row in page.rows().values()) == TRIALS)
        yield page


@pytest.fixture(params=["served", "plain"])
def page(request):
    return request.getfixturevalue(request.param)


def history(folder):
    return pytest.approx([epoch["val/loss"] for epoch in result(folder)["history"]], rel=1e-6)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_trial_has_a_row_of_its_own_and_a_value_in_every_column(page, study):
    columns, metrics = page.columns()
    names = {info["name"] for info in columns}
    assert names >= {"data", "model", "optimizer", "optimizer.momentum", "patience", "parameters"}
    rows = page.rows()
    assert len(rows) == TRIALS
    for folder, row in rows.items():
        assert set(row) == names | set(metrics)
        stored, found = record(study / folder), result(study / folder)
        config = stored["config"]
        assert row["data"] == ("moons" if folder.startswith("wednesday") else "spirals")
        assert row["optimizer"] == config["optimizer"]["name"]
        assert row["optimizer.lr"] == config["optimizer"]["lr"]
        assert row["model.activation"] == config["model"]["activation"]
        assert row["patience"] == (config["patience"] or 0)
        assert row["parameters"] == stored["parameters"]
        assert row["best/epoch"] == found["best_epoch"]
        for tag in ("best/val/acc", "best/val/loss", "best/train/loss", "test/acc"):
            assert row[tag] == pytest.approx(found["metrics"][tag.removeprefix("best/")], rel=1e-6)
    for folder in ("monday/sweep/0", "tuesday/sweep/0", "copy/sweep/0"):
        assert page.curve(folder) == history(study / folder)
    # Sorting by a column of mixed types would be an HTTP 500.
    assert len(page.rows(*({"hparam": name, "order": "ORDER_ASC"} for name in names))) == TRIALS


def test_a_filter_keeps_only_its_trials(page):
    kept = page.rows({"hparam": "optimizer", "filterDiscrete": ["adamw"]})
    expected = {f"{day}/sweep/{i}" for day in ("tuesday", "copy") for i in (2, 3)}
    assert set(kept) == expected | {f"wednesday/{i}" for i in range(4)}


def test_sorting_by_the_mean_finds_the_leaderboards_winner(page, study):
    assert page.columns()[1][0] == "average/val/acc"
    rows = page.rows(by("average/val/acc"))
    order = [Path(folder).name for folder in rows if folder.startswith("monday")]
    winners = leaderboard(study / "monday/sweep")[:2]
    assert set(order[:2]) == {row["trial"] for row in winners}
    for first in range(0, 16, 2):
        pair = [f"monday/sweep/{first}", f"monday/sweep/{first + 1}"]
        mean = fmean(result(study / folder)["metrics"]["val/acc"] for folder in pair)
        assert [rows[folder]["average/val/acc"] for folder in pair] == pytest.approx([mean] * 2)


def test_a_tie_or_a_lost_seed_does_not_sort_above_the_winner(study, tmp_path):
    sweep = shutil.copytree(study / "monday/sweep", tmp_path / "outputs/sweep")
    # A tie that the second pair wins on its loss, and a better pair of which one seed diverged.
    outcomes = [(0.9, 0.5), (0.9, 0.5), (0.9, 0.4), (0.9, 0.4), (1.0, 0.1), (1.0, 0.1)]
    for trial in Run(sweep).trials():
        accuracy, loss = (outcomes + [(0.5, 0.7)] * 10)[int(trial.name)]
        status = "diverged" if trial.name == "5" else "finished"
        trial.write_result(status=status, metrics={"val/acc": accuracy, "val/loss": loss})
    store_averages(Leaderboard.read(sweep))
    before = files(sweep)
    store_averages(Leaderboard.read(sweep))
    assert files(sweep) == before
    with board(sweep) as served, plain_tensorboard(sweep) as plain:
        wait_until(lambda: sum("average/val/acc" in row for row in plain.rows().values()) == 16)
        for page in (served, plain):
            order = list(page.rows(by("average/val/acc")))
            assert (order[:4], order[-2:]) == (["2", "3", "0", "1"], ["4", "5"])
        assert served.rows()["4"]["rank"] == 8


def test_a_plain_tensorboard_starts_with_the_swept_keys_of_a_usual_grid(plain):
    """It takes the first five that differ, in alphabetical order."""
    rows = [row for folder, row in plain.rows().items() if folder.startswith("monday")]
    names = sorted(info["name"] for info in plain.columns()[0])
    differing = [name for name in names if len({row[name] for row in rows}) > 1]
    assert {"model.hidden_sizes", "model.activation", "optimizer.lr"} <= set(differing[:5])
    assert not any(tag.startswith("test/") for tag in plain.columns()[1][:5])


def test_the_board_starts_with_the_swept_keys_the_ranking_and_the_curves(served):
    columns, metrics = served.columns()
    swept = {axis.partition("=")[0] for axes in SWEEPS.values() for axis in axes.split()}
    assert {info["name"] for info in columns if info["differs"]} == swept
    assert metrics[:5] == ["average/val/acc", "rank", "best/val/acc", "best/val/loss", "best/epoch"]
    runs = served.runs()
    assert runs["monday/sweep/3"].startswith(
        "monday/sweep/3 hidden_sizes=[] activation=relu lr=0.05 seed=1"
    )
    assert sum("tanh" in name for name in runs.values()) == 8
    charts = served.get("timeseries/tags")["scalars"]["runTagInfo"][runs["wednesday/0"]]
    assert sorted(charts) == ["train/acc", "train/loss", "val/acc", "val/loss"]
    script = served.read("index.js")
    assert b"autoReload: true" in script[:300]
    assert script.count(b'"_tb_global_settings"') == 2  # TensorBoard reads what we set
    assert script.count(b"column.info.differs") == 1
    assert script.count(b'<vaadin-grid-column flex-grow="0" width="16em"') == 1
    assert b"index.js?mlplab" in served.read("index.html")


def test_a_name_has_only_what_tells_runs_on_one_data_set_apart(train):
    train(f"{SMALL} watch=false optimizer.lr=0.2 name=first tags=[paper]", "outputs/a")
    train(f"{SMALL} watch=false optimizer.lr=0.3 notes=why", "outputs/b")
    train("data=moons data.rows=100 trainer.max_epochs=1 watch=false", "outputs/c")
    with board("outputs") as page:
        names = ["a data=spirals lr=0.2", "b data=spirals lr=0.3", "c data=moons"]
        assert sorted(page.runs().values()) == names
        assert {info["name"] for info in page.columns()[0] if info["differs"]} == {
            "data",
            "optimizer.lr",
        }
        assert page.rows()["a"]["name"] == "first"


def test_several_folders_and_a_condition(study):
    with board(study / "tuesday", study / "wednesday", where=["optimizer=adamw"]) as page:
        expected = {"tuesday/sweep/2", "tuesday/sweep/3", *(f"wednesday/{i}" for i in range(4))}
        assert set(page.runs()) == set(page.rows()) == expected


def test_the_board_follows_new_deleted_and_replaced_folders(study, tmp_path):
    (outputs := tmp_path / "outputs").mkdir()
    with board(outputs) as page:
        assert page.runs() == {}
        shutil.copytree(study / "tuesday/sweep", outputs / "sweep")
        assert page.curve("sweep/0") == history(study / "tuesday/sweep/0")
        shutil.rmtree(outputs / "sweep")
        shutil.copytree(study / "wednesday", outputs / "sweep")
        assert page.curve("sweep/0") == history(study / "wednesday/0")
        assert page.rows()["sweep/0"]["data"] == "moons"
        shutil.rmtree(outputs / "sweep")
        assert page.runs() == {}


def test_a_plain_tensorboard_follows_a_folder_that_is_trained_again(train):
    run = train(f"{SMALL} watch=false workers=1", "outputs/run")
    again = train(f"{SMALL} watch=false workers=1 seed=1 trainer.max_epochs=2", "again")
    with plain_tensorboard("outputs") as page:
        wait_until(lambda: "average/val/acc" in page.rows().get("run", {}))
        assert page.curve("run") == history(run)
        shutil.rmtree(run)
        again.rename(run)

        def shows_the_new_curve():
            with suppress(KeyError, HTTPError):  # it may have seen the folder while it was gone
                return page.curve("run") == history(run)

        wait_until(shows_the_new_curve)


def test_a_file_begun_anew_on_another_machine_replaces_the_old_one(study, tmp_path):
    trial = Trial.open(shutil.copytree(study / "wednesday/0", tmp_path / "0"))
    old = trial.events
    with copies([trial], [pack(trial)]) as [remote]:
        EventFile(remote).rewind(0, [{"val/loss": 0.5}])
        unpack(trial, pack(remote))
    assert trial.events != old
    assert points(trial.folder) == [("val/loss", 1, 0.5)]


def test_the_board_shows_trials_while_they_train(study, tmp_path):
    sweep = shutil.copytree(study / "tuesday/sweep", tmp_path / "sweep")
    trial = Trial.open(sweep / "0")
    (trial.folder / "result.json").unlink()
    events = EventFile(trial)
    events.rewind(0, [{"val/acc": 0.25, "val/loss": 1.0}])
    with Run(sweep).lock(), board(sweep) as page:
        assert page.curve("0", "val/acc") == [0.25]
        events.add_scalars({"val/acc": 0.5, "val/loss": 0.5}, 2)
        assert page.curve("0", "val/acc") == [0.25, 0.5]
        assert (page.rows()["0"]["status"], page.rows()["0"]["best/val/acc"]) == ("running", 0.5)


def test_the_board_writes_nothing_follows_no_link_and_survives_damage(study, tmp_path):
    sweep = shutil.copytree(study / "tuesday/sweep", tmp_path / "outputs/sweep")
    outside = shutil.copytree(study / "wednesday", tmp_path / "outside")
    (sweep.parent / "linked").symlink_to(outside)
    (sweep / "0/logs").symlink_to(outside / "0")
    (linked := Trial.open(sweep / "1").events).unlink()
    linked.symlink_to(Trial.open(outside / "1").events)
    Trial.open(sweep / "2").events.write_bytes(b"\x04" + bytes(11) + b"\xff" * 40)
    before = files(tmp_path)
    with board(sweep.parent) as page:
        assert set(page.runs()) == set(page.rows()) == {f"sweep/{i}" for i in range(4)}
        drawn = {name.split()[0] for name in page.get("scalars/tags")}
        assert drawn == {"sweep/0", "sweep/3"}
    store_averages(Leaderboard.read(sweep))
    assert files(tmp_path) == before


def test_earlier_releases_other_tasks_and_other_programs_share_a_board(train, tmp_path):
    outputs = tmp_path / "outputs"
    shutil.copytree(Path(__file__).with_name("format1"), outputs / "old")
    own = "data._target_=own_code.Blobs +data.classes=0 monitor=auto optimizer.lr=0.01"
    watched = train(f"{SMALL} {own} workers=1", "outputs/watched")
    (outputs / "other").mkdir()
    with (outputs / "other/events.out.tfevents.1").open("wb") as file:
        event = Event(step=1, summary={"value": [{"tag": "speed", "simple_value": 2}]})
        RecordWriter(file).write(event.SerializeToString())
    with board(outputs) as page:
        rows, (columns, metrics) = page.rows(), page.columns()
        assert set(rows) == {"watched", *(f"old/{i}" for i in range(4))}
        assert all(info["name"] in row for info in columns for row in rows.values())
        assert (rows["old/0"]["data"], rows["watched"]["data"]) == ("xor", "own_code.Blobs")
        assert metrics[:4] == ["average/monitor", "rank", "best/val/loss", "best/epoch"]
        rmse = result(watched)["metrics"]["val/rmse"]
        assert rows["watched"]["average/monitor"] == rows["watched"]["average/val/rmse"] == rmse
        assert page.curve("other", "speed") == [2]
        assert page.curve("watched") == history(watched)

        run = page.runs()["watched"]
        groups = {tag.partition("/")[0] for tag in page.get("scalars/tags")[run]}
        assert sorted(groups) == ["train", "val", "watch"]
        assert len(page.curve("watched", "watch/gradient_norm/linear0")) == 3
        assert len(page.get("histograms/histograms", run=run, tag="weights/linear0.bias")) == 3
        assert "predicted" in page.get("text/text", run=run, tag="val/predictions")[0]["text"]
        image = page.get("images/images", run=run, tag="weights/first_layer")[0]
        key = image["query"].removeprefix("blob_key=")
        assert page.read("data/plugin/images/individualImage", blob_key=key).startswith(b"\x89PNG")
        assert b"linear0/weight" in page.read("data/plugin/graphs/graph", run=run)


def test_bad_arguments_are_named(mlplab, study):
    assert "nowhere: no such folder" in mlplab(f"board {study} nowhere", 2).err
    assert "optimizer=lion" in mlplab(f"board {study} --where optimizer=lion", 2).err
    assert "0 to 65535" in mlplab(f"board {study} --port -1", 2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in mlplab(f"board {study} --port {taken.getsockname()[1]}", 2).err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_listens_on_this_machine_only_and_stops(study, stop):
    process = spawn(f"board {study / 'wednesday'} --port 0")
    with started(process) as page:
        connections = psutil.Process(process.pid).net_connections()
        assert {c.laddr.ip for c in connections if c.status == "LISTEN"} == {"127.0.0.1"}
        assert len(page.rows()) == 4
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
