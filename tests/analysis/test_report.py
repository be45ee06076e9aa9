import base64
import html
import json
import re
import shutil
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support import SMALL, idx_files, leaderboard, result, trial_folders, write_files

import mlplab as package
from mlplab.analysis.leaderboard.advice import advise
from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.paths import without_absolute_paths
from mlplab.analysis.report import importance
from mlplab.analysis.report.charts import charts
from mlplab.analysis.report.page import ReportPage
from mlplab.data import images
from mlplab.models.activations import ACTIVATIONS

MARKUP = "<img src=x onerror=alert(1)> $a$ & \x07"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--no-first-run", "--disable-quic"]


def page(folder):
    return (folder / "report.html").read_text()


def figures(folder):
    """Each figure's name, and the texts in it."""
    found = re.findall(r'<figure id="set1-(\w+)">(.*?)</figure>', page(folder), re.DOTALL)
    return {
        name: [
            node.text
            for svg in re.findall('base64,([^"]+)', markup)
            for node in ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")
        ]
        for name, markup in found
    }


def model_figures(folder):
    return {found.name: found for found in ReportPage(folder).sections[0].model}


def write_table(**columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path("t.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return "data=table data.path=t.csv trainer.max_epochs=15 workers=1 watch=false"


def bars(found):
    [axes] = found.figure.axes
    names = [tick.get_text() for tick in axes.get_yticklabels()]
    return dict(zip(names, [bar.get_width() for bar in axes.patches], strict=True))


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

    swept = "model.hidden_sizes=8,16x16,64 model.activation=relu,tanh optimizer.lr=0.1,1e30"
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

        trials = tab.locator(".sortable td:nth-child(3)").all_text_contents()
        assert trials == [row["trial"] for row in leaderboard(sweep)]
        sizes = ["8", "64", "16x16"]  # by parameters, as in the figures
        assert sort_by("hidden_sizes") == np.repeat(sizes, 4).tolist()
        assert [text for text in figures(sweep)["effects"] if text in sizes] == sizes
        for descending in (False, True):
            found = sort_by("val/loss")
            scores = [float(text.replace(",", "")) for text in found if text != "-"]
            assert scores == sorted(scores, reverse=descending)
            assert found[-1] == "-"
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 14
        assert min(widths) > 100
        assert "<img src=x" in tab.locator(".source").text_content()

        tab.set_viewport_size({"width": 390, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
        scales = tab.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
        assert min(scales) * 8 * 96 / 72 > 9  # the smallest labels, in pixels
        assert tab.locator(".scroll:has(.sortable)").evaluate(
            "e => (e.scrollLeft = 999, e.scrollLeft)"
        )
        for header in ("#", "val/acc"):
            box = tab.get_by_role("button", name=header).bounding_box()
            assert 0 < box["x"] < 390 - box["width"]
    assert problems == []
    assert requests == [(sweep / "report.html").as_uri()]


@pytest.mark.parametrize(
    "swept", ["optimizer.lr=0.01,0.3 ensemble=true", "optimizer.lr=0.01,0.3 seed=4,5"]
)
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
    assert list(found) == [
        "learning_curves",
        "confusion_matrix",
        "predictions",
        "roc",
        "calibration",
    ]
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
    assert maps["val/acc: relu"].tolist() == [[0.5, 0.6, 0.7], [0.9, 0.4, 0.3]]
    assert maps["val/acc: tanh"].tolist() == [[0.1, 0.8, 0.1], [0.2, 0.2, 0.2]]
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
    assert maps["val/acc: max_epochs=2"].compressed().tolist() == [0.1, 0.2]
    assert maps["val/acc: max_epochs=6"].compressed().tolist() == [0.7, 0.8]
    ticks = drawn(both, "effects").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["8\nlr 0.1\n2 epochs", "16\nlr 0.1\n6 epochs"]
    legend = [text.get_text() for text in drawn(both, "parameters").axes[0].get_legend().texts]
    assert legend == ["2 epochs", "6 epochs"]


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
    assert "optimizer.lr, model.dropout." in " ".join(
        drawn(sweep, "parameters").get_suptitle().split()
    )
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
    assert "among the highest tried" in advise(standings(sweep))[0].text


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
    found = [step.text for step in advise(standings(stored(*trials)))]
    assert len(found) == len(said)
    assert all(part in line for part, line in zip(said, found, strict=True))


def test_bad_arguments_write_nothing(mlplab, stored, tmp_path):
    sweep = stored({"acc": 0.5})
    assert "no such folder" in mlplab("report missing", status=2).err
    assert "must end in .html" in mlplab("report sweep -o sweep/sweep.json", status=2).err
    (sweep / "0" / "result.json").write_text("{")
    assert "result.json is damaged" in mlplab("report sweep", status=2).err
    assert not list(tmp_path.rglob("report.html"))


def test_several_folders_and_where_make_one_page(mlplab, stored, tmp_path):
    about = {"name": "monday", "tags": ["paper", "<i>"], "notes": "A first look"}
    stored(*grid([[0.61, 0.62]], fixed=about), name="a")
    stored(*grid([[], [0.71, 0.72]]), name="b=1")
    mlplab("report a b=1 --where lr=0.01")
    text = page(tmp_path)
    assert [score in text for score in ("0.6100", "0.6200", "0.7100", "0.7200")] == [
        True,
        False,
    ] * 2
    assert "only the trials with lr=0.01" in text
    label = re.search('<p class="label">(.*?)</p>', text)[1]
    assert re.sub("<.*?>", "", label) == "monday paper &lt;i&gt; A first look"


def test_the_best_rate_is_followed_along_width_and_depth(stored):
    best = {(8, 1): 1.0, (64, 1): 0.1, (8, 2): 0.1, (64, 2): 0.01}
    trials = [
        {"model__width": width, "model__depth": depth, "optimizer__lr": lr}
        | {"model__activation": name, "acc": 0.5 + gain * (lr == (rate if name == "relu" else 1))}
        for (width, depth), rate in best.items()
        for lr in (0.01, 0.1, 1.0)
        for name, gain in (("relu", 0.3 / depth), ("tanh", 0.2))
    ]
    sweep = stored(*trials)
    for path in sweep.glob("*/record.json"):
        record = json.loads(path.read_text())
        model = record["config"]["model"]
        model["hidden_sizes"] = [model["width"]] * model["depth"]
        path.write_text(json.dumps(record))
    figure = drawn(sweep, "best_rate")
    widths, depths = ([line.get_xydata().tolist() for line in a.lines] for a in figure.axes)
    assert widths == [[[8, 1], [64, 0.1]], [[8, 0.1], [64, 0.01]]]
    assert depths == [[[1, 1], [2, 0.1]], [[1, 0.1], [2, 0.01]]]
    assert "model.activation=relu" in figure.get_suptitle()
    hollow = (figure.axes[0].collections[0].get_facecolors() == 1).all(1)
    assert hollow.tolist() == [True, False]


def test_hidden_sizes_imply_a_width(stored):
    [axes] = drawn(stored(*grid([[0.1, 0.2, 0.3], [0.3, 0.2, 0.1]])), "best_rate").axes
    assert axes.lines[0].get_xydata().tolist() == [[8, 1], [16, 0.01]]


def test_no_best_rate_is_drawn_where_width_and_depth_only_change_together(stored):
    sweep = stored(
        *(
            {"optimizer__lr": lr, "acc": lr, "fixed": {"model.hidden_sizes": sizes}}
            for sizes in ([16], [32, 32])
            for lr in (0.1, 0.3)
        )
    )
    assert "best_rate" not in [found.name for found in charts(standings(sweep))]


def test_a_portfolio_is_drawn_by_its_candidates_with_their_settings_last(portfolio):
    [section] = ReportPage(portfolio).sections
    headers = [column.header for column in section.ranking]
    assert headers[:6] == ["#", "val/acc", "trial", "candidate", "hidden_sizes", "lr"]
    assert headers[-4:] == ["activation", "dropout", "weight_decay", "max_epochs"]
    found = {one.name: one.figure.axes[0] for one in section.charts}
    assert [tick.get_text() for tick in found["effects"].get_xticklabels()] == ["a", "b", "c"]
    assert [text.get_text() for text in found["parameters"].get_legend().texts] == ["a", "b", "c"]


def test_a_heat_map_writes_plain_numbers(stored):
    sweep = stored(*grid([[30712.3, 0.00123, 0.9124], [1234567.0, 30.71, 999.7]]))
    texts = {text.get_text() for text in drawn(sweep, "heat_maps").axes[0].texts}
    assert texts == {"30,712", "0.00123", "0.912", "1.235M", "30.7", "1,000"}


@pytest.mark.parametrize("count", [4, 11])
def test_labels_never_collide(stored, count):
    names = sorted(ACTIVATIONS, key=len)[-count:]
    scores = [[0.5, 0.6], [0.7, 0.4]]
    sweep = stored(*(trial for name in names for trial in grid(scores, model__activation=name)))
    figure = drawn(sweep, "effects")
    FigureCanvasAgg(figure).draw()
    [ticks] = [a.get_xticklabels() for a in figure.axes if a.get_xlabel() == "model.activation"]
    assert len(ticks) == count
    for one, other in pairwise(ticks):
        if slant := np.radians(one.get_rotation()):
            left, right = (t.get_transform().transform(t.get_position())[0] for t in (one, other))
            assert "\n" not in one.get_text()
            assert (right - left) * np.sin(slant) > one.get_size() * figure.dpi / 72
        else:
            assert not one.get_window_extent().overlaps(other.get_window_extent())


def test_no_empty_axes_are_drawn_when_every_trial_diverges(mlplab, train):
    sweep = train(f"-m {SMALL} optimizer.lr=1e30,1e31 data.batch_size=8,16 workers=1")
    mlplab("report run")
    assert figures(sweep) == {}
    assert page(sweep).count("diverged") >= 4


@pytest.mark.parametrize("embedding", ["none", "piecewise_linear", "periodic"])
def test_a_table_gets_roc_calibration_and_importance_by_column(train, embedding):
    generator = np.random.default_rng(0)
    noise, weak = generator.normal(size=(2, 600)).round(3)
    colour = generator.choice(["red", "green", "blue"], 600)
    y = np.where(3 * (colour == "red") + weak > 1, "yes", "no")
    table = write_table(colour=colour, noise=5 + noise, y=y, weak=weak)
    run = train(f"{table} data.target=y model.embedding={embedding}")
    [section] = ReportPage(run).sections
    found = {one.name: one for one in section.model}
    assert list(found) == ["confusion_matrix", "roc", "calibration", "importance"]
    rises = bars(found["importance"])
    assert list(rises) == ["colour", "weak", "noise"]
    assert rises["weak"] > 5 * abs(rises["noise"])
    rows = Leaderboard.read(run).standings[0].entries[0].record.data.rows
    assert f"{rows['val']} validation rows" in found["importance"].caption
    [text] = found["roc"].figure.axes[0].get_legend().texts
    assert text.get_text() == f"yes: {section.metrics['auc']:.3f}"


def test_of_many_columns_only_the_likeliest_are_shuffled(train, monkeypatch):
    monkeypatch.setattr(importance, "_MOST_SHUFFLED", 3)
    x = np.random.default_rng(0).normal(size=(8, 400)).round(3)
    table = write_table(**dict(zip("abcdefgh", x, strict=True)), y=3 * x[6] - x[2])
    found = model_figures(train(f"{table} data.target=y"))["importance"]
    assert list(bars(found))[:2] == ["g", "c"]
    assert "top 3 of 8 columns" in found.caption


@pytest.mark.parametrize("kind", ["number", "flag", "category"])
def test_a_response_surface_needs_two_real_numbers(mlplab, train, kind):
    a, b = np.random.default_rng(0).uniform(size=(2, 200)).round(3)
    columns = {
        "number": {"a": a, "b": b},
        "flag": {"a": a, "b": (b > 0.5).astype(int)},
        "category": {"b": np.where(b > 0.5, "north", "south")},
    }
    run = train(f"{write_table(**columns[kind], y=a + b)} data.target=y")
    assert ("response_surface" in model_figures(run)) == (kind == "number")
    if kind != "number":
        assert "plain numbers" in mlplab("explain run run --responses r.svg", status=2).err


def test_a_blend_is_named_and_its_predictions_are_drawn(mlplab, train, stored):
    a, b, c = np.random.default_rng(0).normal(size=(3, 200)).round(3)
    table = write_table(a=a, b=b, c=c, y=np.where(a * b > 0, "yes", "no"))
    Path("test.csv").write_text("\n".join(Path("t.csv").read_text().splitlines()[:41]))
    Path("t.csv").write_text(re.sub(r"\n(.*\n){40}", "\n", Path("t.csv").read_text(), count=1))
    more = "data.target=y data.test_path=test.csv data.folds=2 model.hidden_sizes=4,16"
    sweep = train(f"-m {table} {more}")
    mlplab("ensemble run")
    blend = json.loads((sweep / "blend.json").read_text())
    blend["ingredients"] = [
        {"settings": {"model.hidden_sizes": size}, "trials": dict.fromkeys(trials, share)}
        for size, share in (("16", 0.4), ("4", 0.1))
        for trials in [
            [row["trial"] for row in leaderboard(sweep) if row["model.hidden_sizes"] == size]
        ]
    ]
    (sweep / "blend.json").write_text(json.dumps(blend))
    mlplab("report run")
    assert "The model is a blend of 2 configurations (4 networks)" in page(sweep)
    assert re.search(
        r"0\.800<.*?hidden_sizes=16.*?0\.200<.*?hidden_sizes=4", page(sweep), re.DOTALL
    )
    given = package.load(sweep)("test.csv")[range(40), (a * b > 0)[:40].astype(int)]
    assert f"test/loss {-given.log().mean():.4f}" in page(sweep)
    stored({"acc": 0.5}, name="other")
    assert [bool(section.blend) for section in ReportPage(".").sections] == [False, True]
    mlplab("report run --where hidden_sizes=4")
    assert "is a blend" not in page(sweep)


def test_advice_comes_with_its_command(mlplab, stored):
    sweep = stored(*grid([[0.1, 0.1, 0.9]]))
    mlplab("report sweep")
    command = re.search(r'beyond it.<br><code class="step">(.*?)<', page(sweep))[1]
    assert "optimizer.lr=10,100" in command.split()


def test_each_of_several_targets_is_drawn_and_explained_by_name(mlplab, train):
    a, b = np.random.default_rng(0).uniform(size=(2, 100)).round(3)
    table = write_table(a=a, b=b, near=a + b, far=100 + a - b)
    run = train(f"{table} data.target=[near,far] model.norm=batch model.embedding=periodic")
    found = model_figures(run)
    near, far = found["predicted_against_true"].figure.axes
    assert [near.get_title(), far.get_title()] == ["near", "far"]
    assert np.abs(near.collections[0].get_offsets() - 1).max() < 2
    assert np.abs(far.collections[0].get_offsets() - 100).max() < 2
    assert len(found["response_surface"].panels) == 2
    mlplab("explain run run --draw d.svg")
    assert ">far<" in Path("d.svg").read_text()
