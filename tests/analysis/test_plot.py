from pathlib import Path

import numpy as np
import pytest
from support import SMALL, points

from mlplab.analysis.leaderboard.board import Leaderboard
from mlplab.analysis.report.plot import Plot

NO_VALIDATION = {"rows": {"train": 9, "val": 0, "test": 9}}


@pytest.fixture
def sweep(stored):
    """Wider is better, 0.1 is the better rate, tanh is worse, and seed 1 adds 0.02."""
    return stored(
        *(
            {"model__hidden_sizes": size, "optimizer__lr": lr, "model__activation": name}
            | {"seed": seed, "acc": [0.1, base + gain - cost + seed / 50]}
            for size, base in ((64, 0.7), (8, 0.5))
            for lr, gain in ((0.1, 0.1), (0.01, 0))
            for name, cost in (("relu", 0), ("tanh", 0.05))
            for seed in (0, 1)
        )
    )


def draw(*folders, x, y=None, hue=None, col=None, where=()):
    return Plot(Leaderboard.read(*folders, where=where), x, y, hue, col).figure()


def lines(axes):
    found = [line.get_xydata() for line in axes.lines if line.get_marker() != "_"]
    return [xy.round(4).tolist() for xy in found]


def remark(figure):
    return " ".join(figure.get_suptitle().split())


def test_it_draws_means_with_a_band_of_one_deviation(sweep):
    figure = draw(sweep, x="lr", hue="width", col="activation")
    relu, tanh = figure.axes
    assert [relu.get_title(), relu.get_xscale()] == ["model.activation=relu", "log"]
    assert lines(relu) == [[[0.01, 0.51], [0.1, 0.61]], [[0.01, 0.71], [0.1, 0.81]]]
    assert lines(tanh)[0] == [[0.01, 0.46], [0.1, 0.56]]
    band, spread = relu.collections[0].get_paths()[0].vertices[:, 1], np.std([0, 0.02], ddof=1)
    assert [band.min(), band.max()] == pytest.approx([0.51 - spread, 0.61 + spread])
    assert [text.get_text() for text in figure.legends[0].texts] == ["8", "64"]
    assert relu.get_ylim() == tanh.get_ylim()
    assert remark(figure) == ""


def test_hidden_settings_are_chosen_by_validation_and_named(sweep):
    figure = draw(sweep, x="model.width", y="test/acc")
    # In these trials the worse on validation is the better on test.
    assert lines(figure.axes[0]) == [[[8, 0.3911], [64, 0.1911]]]
    assert (
        remark(figure) == "Each point is the best by val/acc over optimizer.lr, model.activation."
    )


def test_epochs_and_seeds_are_axes_too(sweep):
    figure = draw(sweep, x="epoch", y="loss", hue="seed", where=["hidden_sizes=8", "lr=0.01"])
    assert lines(figure.axes[0]) == [[[1, 0.9], [2, 0.5]], [[1, 0.9], [2, 0.48]]]
    assert remark(figure) == "Each line is the best by val/acc over model.activation."


def test_a_setting_that_changes_along_a_line_is_named(stored):
    short = stored({"optimizer__lr": 0.1, "acc": 0.5, "fixed": {"trainer.max_epochs": 2}}, name="a")
    long = stored({"optimizer__lr": 1.0, "acc": 0.9, "fixed": {"trainer.max_epochs": 9}}, name="b")
    assert remark(draw(short, long, x="lr")).endswith("also differ in trainer.max_epochs.")


def test_a_swept_key_of_a_shown_group_is_still_named(train):
    sweep = train(f"-m {SMALL} optimizer=sgd,adamw optimizer.lr=0.01,0.1 workers=1")
    assert remark(draw(sweep, x="optimizer")).endswith("best by val/acc over optimizer.lr.")


def test_gradient_norms_are_drawn_from_what_watching_logged(mlplab, train):
    deep = "model.hidden_sizes=8x8x8x8x8 model.activation=relu,sigmoid trainer.max_epochs=12"
    train(f"{SMALL} watch=false", "off")
    assert "watch=true" in mlplab("plot off --x epoch --y gradient_norm/linear0 -o f.svg", 2).err
    sweep, tag = train(f"-m {SMALL} {deep} watch=true workers=1"), "gradient_norm/linear0"
    logged = [[[at, y] for name, at, y in points(sweep / trial) if name == tag] for trial in "01"]
    [axes] = draw(sweep, x="epoch", y=tag, hue="activation").axes
    assert [line.get_xydata().tolist() for line in axes.lines] == logged
    assert (len(logged[0]), axes.get_yscale()) == (7, "log")
    [axes] = draw(sweep, x="activation", y=tag).axes
    assert axes.lines[0].get_ydata().tolist() == [own[-1][1] for own in logged]


def test_other_data_shares_a_figure_only_where_the_figure_shows_it(mlplab, stored):
    for name, rows, lr in ("a", 200, 0.1), ("b", 400, 1.0):
        trial = {"optimizer__lr": lr, "acc": rows / 500, "fixed": {"data.rows": rows}}
        stored(trial | {"data": {"hash": name}}, name=name)
    assert "--col data.rows" in mlplab("plot a b --x lr -o f.svg", status=2).err
    assert lines(draw("a", "b", x="data.rows").axes[0]) == [[[200, 0.4], [400, 0.8]]]


def test_a_configuration_that_lost_a_seed_is_left_out_and_counted(mlplab, stored):
    stored(
        {"optimizer__lr": 0.1, "seed": 0, "acc": 0.5},
        {"optimizer__lr": 1.0, "seed": 0, "acc": 0.9},
        {"optimizer__lr": 1.0, "seed": 1, "acc": 0.1, "status": "diverged"},
    )
    assert lines(draw("sweep", x="lr").axes[0]) == [[[0.1, 0.5]]]
    for name, start in ("f.pdf", b"%PDF"), ("f.svg", b"<?xml"), ("f.png", b"\x89PNG"):
        assert "Left out 1 of 2 configurations" in mlplab(f"plot sweep --x lr -o {name}").out
        assert Path(name).read_bytes().startswith(start)


def test_without_validation_nothing_is_chosen(mlplab, stored):
    stored(*({"optimizer__lr": lr, "acc": lr, "data": NO_VALIDATION} for lr in (0.1, 0.3)))
    refused = mlplab("plot sweep --x activation --y test/acc -o f.svg", status=2).err
    assert "no validation split to choose" in refused
    assert lines(draw("sweep", x="lr").axes[0]) == [[[0.1, 0.9], [0.3, 0.7]]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--x optimizer.lrr", "Did you mean optimizer.lr?"),
        ("--x lr --y speed", "Choose from train/loss"),
        ("--x epoch --y test/acc", "no trial has it for each epoch"),
        ("--x lr --hue optimizer.lr", "a key of their own"),
        ("--x lr --hue epoch", "can only be --x"),
        ("--x epoch --hue lr", "11 values, and at most 10"),
        ("--x lr -o f.gif", ".svg, .pdf or .png"),
        ("--x lr --where lr=99", "No trial has optimizer.lr=99"),
    ],
)
def test_bad_arguments_write_nothing(mlplab, stored, arguments, message):
    stored(*({"optimizer__lr": i + 1.0, "acc": 0.5} for i in range(11)))
    assert message in mlplab(f"plot sweep -o f.svg {arguments}", status=2).err
    assert not list(Path().glob("f.*"))
