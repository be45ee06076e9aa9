import base64
import html
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from support import SMALL, idx_files, leaderboard, result, trial_folders, write_files

from mlplab.analysis.leaderboard.advice import next_steps
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.report.charts import charts
from mlplab.analysis.report.paths import without_absolute_paths
from mlplab.data import images

MARKUP = "<img src=x onerror=alert(1)> $a$ & \x07"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--no-first-run", "--disable-quic"]


def page(folder):
    return (folder / "report.html").read_text()


def figures(folder):
    """Each figure's name, and the texts in it."""
    found = re.findall(r'<figure id="set1-(\w+)">.*?base64,([^"]+)"', page(folder), re.DOTALL)
    trees = {name: ElementTree.fromstring(base64.b64decode(svg)) for name, svg in found}
    return {name: [t.text for t in tree.findall(".//{*}text")] for name, tree in trees.items()}


def standings(folder):
    [found] = Leaderboard.read(folder).standings
    return found


def drawn(folder, name):
    return next(found.figure for found in charts(standings(folder)) if found.name == name)


def grid(scores, **more):
    return [
        {"model__hidden_sizes": size, "optimizer__lr": lr, "acc": acc, **more}
        for size, row in zip([8, 16, 128], scores, strict=False)
        for lr, acc in zip([0.01, 0.1, 1.0], row, strict=False)
    ]


def test_a_browser_loads_and_sorts_it_offline(mlplab, train):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs a browser: apt install chromium")
    from playwright.sync_api import sync_playwright

    swept = "model.hidden_sizes=8,64,128 model.activation=relu,tanh optimizer.lr=0.1,1e30"
    sweep = train(f"-m {SMALL} {swept} workers=1")
    sweep = sweep.rename(sweep.with_name(MARKUP))
    mlplab(f"report '{MARKUP}'")
    problems, requests = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda problem: problems.append(problem))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto((sweep / "report.html").as_uri())

        def sort_by(header):
            column = tab.locator(".sortable th").all_text_contents().index(header) + 1
            tab.get_by_role("button", name=header).click()
            return tab.locator(f".sortable td:nth-child({column})").all_text_contents()

        trials = tab.locator(".sortable td:nth-child(2)").all_text_contents()
        assert trials == [row["trial"] for row in leaderboard(sweep)]
        assert sort_by("hidden_sizes") == ["8"] * 4 + ["64"] * 4 + ["128"] * 4
        for descending in (False, True):
            found = sort_by("val/loss")
            scores = [float(text.replace(",", "")) for text in found if text != "-"]
            assert scores == sorted(scores, reverse=descending)
            assert found[-1] == "-"
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 6
        assert min(widths) > 100
        assert "<img src=x" in tab.locator(".source").text_content()
    assert problems == []
    assert requests == [(sweep / "report.html").as_uri()]


@pytest.mark.parametrize("swept", ["optimizer.lr=0.01,0.3", "optimizer.lr=0.01,0.3 seed=4,5"])
def test_the_command_on_the_page_retrains_the_winner(mlplab, train, swept):
    sweep = train(f"-m {SMALL} model.hidden_sizes=[8,4] {swept} workers=1")
    mlplab("report run")
    command = html.unescape(re.search(r'class="command">mlplab train (.*?)<', page(sweep))[1])
    again = train(command, "again")
    folders = trial_folders(again) if "seed" in swept else [again]
    names = standings(sweep).winner.names
    assert [result(f)["history"] for f in folders] == [result(sweep / n)["history"] for n in names]


def test_images_get_a_confusion_matrix_that_matches_the_test_score(mlplab, train, tmp_path):
    write_files(tmp_path / "data", idx_files())
    run = train("data=kmnist trainer.max_epochs=2 workers=1")
    mlplab("report run --figures pdf")
    assert f"{round(60 * result(run)['metrics']['test/acc'])} of 60 rows are right" in page(run)
    found = figures(run)
    assert list(found) == ["learning_curves", "confusion_matrix", "predictions"]
    assert "tsu" in found["confusion_matrix"]
    assert all((run / "figures" / f"{name}.pdf").read_bytes()[:4] == b"%PDF" for name in found)


def test_it_builds_without_the_data_and_never_downloads(mlplab, train, tmp_path, monkeypatch):
    write_files(tmp_path / "data", idx_files())
    run = train("data=kmnist trainer.max_epochs=2 workers=1")
    monkeypatch.setattr(images, "download", lambda *_: pytest.fail("downloaded"))
    write_files(tmp_path / "data", idx_files(rows=50))
    assert "has changed since this run" in mlplab("report run").out
    shutil.rmtree(tmp_path / "data")
    assert "only training downloads it" in mlplab("report run").out
    assert "Left out the model&#39;s predictions" in page(run)
    assert list(figures(run)) == ["learning_curves"]


def test_own_code_waits_for_trust_and_regression_is_in_the_targets_units(mlplab, train):
    own = (
        "data._target_=own_code.Blobs +data.classes=0 +data.features=2 model._target_=own_code.Net"
    )
    sweep = train(f"-m {SMALL} {own} monitor=auto optimizer.lr=0.01,0.03 workers=1")
    assert "--trust" in mlplab("report run").out
    assert list(figures(sweep)) == ["effects", "learning_curves"]
    mlplab("report run --trust")
    found = figures(sweep)
    assert list(found)[2:] == ["predicted_against_true", "response_surface"]
    assert "100" in found["predicted_against_true"]
    assert "val/rmse" in found["effects"]


def test_the_page_shows_no_losers_test_score(mlplab, stored):
    sweep = stored(*grid([[0.7, 0.8]]))
    assert "best.ckpt" in mlplab("report sweep").out
    assert "0.2011" in page(sweep)
    assert "0.3011" not in page(sweep)


@pytest.mark.parametrize(
    "trials",
    [
        [{"acc": None}],
        grid([[None, None], [None, None]]),
        grid([[0.5, 0.5], [0.5, 0.5]], status="diverged"),
        grid([[0.5, [0.4]], [0.5, None]], status="interrupted"),
        grid([[0.5, 0.6]], data={"rows": {"train": 9, "val": 0, "test": 9}}),
    ],
)
def test_a_run_with_no_winner_still_gets_a_page(mlplab, stored, trials):
    sweep = stored(*trials)
    mlplab("report sweep")
    assert ("No winner" if len(trials) > 1 else "not begun") in page(sweep)
    assert "Winner:" not in page(sweep)


def test_names_stay_text_in_the_page_and_its_figures(mlplab, stored):
    sweep = stored(
        *({"model__note": f"{i}$a$<b>\x07", "acc": 0.5, "data": {"name": MARKUP}} for i in "12")
    )
    mlplab("report sweep")
    assert "<img src=x" not in page(sweep)
    assert "<b>" not in page(sweep)
    assert "1$a$<b> " in figures(sweep)["effects"]


def test_heat_maps_and_effects_take_each_value_at_its_best(stored):
    relu = grid([[0.5, 0.6, 0.7], [0.9, 0.4, 0.3]], model__activation="relu")
    tanh = grid([[0.1, 0.8, 0.1], [0.2, 0.2, 0.2]], model__activation="tanh")
    sweep = stored(*relu, *tanh)
    maps = {a.get_title(): a.collections[0].get_array() for a in drawn(sweep, "heat_maps").axes[:2]}
    assert maps["relu"].tolist() == [[0.5, 0.6, 0.7], [0.9, 0.4, 0.3]]
    assert maps["tanh"].tolist() == [[0.1, 0.8, 0.1], [0.2, 0.2, 0.2]]
    sizes, rates, _ = drawn(sweep, "effects").axes
    assert [tick.get_text() for tick in sizes.get_xticklabels()] == ["8\nlr 0.1", "16\nlr 0.01"]
    assert sizes.collections[-1].get_offsets()[:, 1].tolist() == [0.8, 0.9]
    assert rates.collections[-1].get_offsets()[:, 1].tolist() == [0.9, 0.8, 0.7]


@pytest.mark.parametrize("typed", [True, False])
def test_sweeps_of_different_lengths_get_maps_of_their_own(stored, tmp_path, typed):
    for name, epochs, scores in [("a", 2, [[0.1, 0.2]]), ("b", 6, [[], [0.7, 0.8]])]:
        sweep = stored(*grid(scores, fixed={"trainer.max_epochs": epochs}), name=f"both/{name}")
        for path in [] if typed else sweep.glob("*/record.json"):  # as if from a config file
            path.write_text(path.read_text().replace(f', "trainer.max_epochs={epochs}"', ""))
    both = tmp_path / "both"
    maps = {a.get_title(): a.collections[0].get_array() for a in drawn(both, "heat_maps").axes[:2]}
    assert maps["max_epochs=2"].compressed().tolist() == [0.1, 0.2]
    assert maps["max_epochs=6"].compressed().tolist() == [0.7, 0.8]
    ticks = drawn(both, "effects").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["8\nlr 0.1\n2 epochs", "16\nlr 0.1\n6 epochs"]
    legend = [text.get_text().strip() for text in drawn(both, "parameters").legends[0].texts]
    assert legend[:2] == ["relu, 2 epochs", "relu, 6 epochs"]


def test_a_figure_names_the_settings_that_it_cannot_show(stored):
    trials = [
        {"model__hidden_sizes": 8 << i % 2, "optimizer__lr": 1.0 + i % 3, "acc": i / 50}
        | {"model__dropout": i / 50}
        for i in range(20)
    ]
    sweep = stored(*trials)
    assert drawn(sweep, "heat_maps").get_suptitle().split()[-3:] == [
        "differ",
        "in",
        "model.dropout.",
    ]
    assert "optimizer.lr, model.dropout" in drawn(sweep, "parameters").get_suptitle()
    assert "also differs in dropout" in drawn(sweep, "effects").axes[0].get_title("right")


def test_the_page_holds_no_absolute_path_and_no_escape(mlplab, stored, tmp_path):
    fixed = {"data.root": "/home/secret/data", "model.table": f"{tmp_path}/tables/t.csv"}
    fixed |= {"model.files": ["/home/secret name/a.txt"], "model.note": "\x1b[2J\x9b"}
    trials = [{"model__start": f"/home/secret/{i}.pt", "acc": 0.5, "fixed": fixed} for i in "12"]
    sweep = stored(*trials, {"acc": 0.1, "status": "failed", "fixed": fixed})
    failed = result(sweep / "2") | {"error": r"No such file: 'C:\Users\secret\b.txt'"}
    (sweep / "2" / "result.json").write_text(json.dumps(failed))
    mlplab("report sweep")
    text = re.sub(r'base64,[^"]+', "", page(sweep)) + str(figures(sweep))
    assert not re.search(f"secret|{re.escape(str(tmp_path))}|\x1b|\x9b", text)
    assert all(kept in text for kept in ("model.table=tables/t.csv", ".../b.txt", ".../a.txt"))
    assert ".../1.pt" in figures(sweep)["effects"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/Jo O'Neil/a, b/my t.csv", ".../my t.csv"),
        ("not in /srv/data, so it is left out", "not in .../data, so it is left out"),
        ('["/a/b.txt", "/c/d.txt"]', '[".../b.txt", ".../d.txt"]'),
        ("data.path=/a/b.csv monitor=val/acc", "data.path=.../b.csv monitor=val/acc"),
        (r"\\server\share\me\t.csv", ".../t.csv"),
        ("file:///home/me/t.csv", "file:.../t.csv"),
        ("val/acc 1/3 https://example.org/a/b ../x/y a / b <b></b>", None),
    ],
)
def test_absolute_paths_are_shortened_and_nothing_else(text, shown):
    assert without_absolute_paths(text) == (shown or text)


def test_drawn_rates_are_pooled_into_ranges(stored):
    rates = np.geomspace(1e-4, 1, 40).tolist()
    trials = [
        {"model__hidden_sizes": 8 << i % 2, "optimizer__lr": lr, "acc": i / 50}
        for i, lr in enumerate(rates)
    ]
    sweep = stored(*trials)
    axes = drawn(sweep, "heat_maps").axes[0]
    assert axes.get_xticklabels()[-1].get_text() == "0.32 to 1"
    assert axes.collections[0].get_array().max(0).tolist() == [i / 50 for i in range(4, 40, 5)]
    assert "among the highest tried" in " ".join(next_steps(standings(sweep)))


@pytest.mark.parametrize(
    ("trials", "said"),
    [
        (grid([[0.1, 0.1, 0.1], [0.1, 0.9, 0.1], [0.1, 0.1, 0.1]]), []),
        (
            grid([[0.1, 0.1, 0.9]]),
            ["optimizer.lr=1 is at the edge of the swept range, the highest"],
        ),
        (grid([[0.9], [0.1], [0.1]]), ["sizes=8 is at the edge of the swept range, the smallest"]),
        (grid([[0.1, [0.5, 0.6, 0.7], 0.1]]), ["still improving"]),
        (grid([[0.1, [0.5, 1.0, 1.0], 0.1]]), []),
        ([{"model__dropout": 0.0, "acc": 0.9}, {"model__dropout": 0.5, "acc": 0.1}], []),
    ],
)
def test_it_says_when_to_look_further(stored, trials, said):
    found = list(next_steps(standings(stored(*trials))))
    assert len(found) == len(said)
    assert all(part in line for part, line in zip(said, found, strict=True))


def test_bad_arguments_write_nothing(mlplab, stored, tmp_path):
    sweep = stored({"acc": 0.5})
    assert "no such folder" in mlplab("report missing", status=2).err
    assert "must end in .html" in mlplab("report sweep -o sweep/sweep.json", status=2).err
    (sweep / "0" / "result.json").write_text("{")
    assert "result.json is damaged" in mlplab("report sweep", status=2).err
    assert not list(tmp_path.rglob("report.html"))
