"""`data=image_folder`: layouts, formats, groups, and a cache that is never stale."""

import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import result

from mlplab.data import ImageFolder, image_cache
from mlplab.errors import InputError


def save(path, colour=0, size=(6, 4), mode="RGB"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).convert(mode).save(path)


def fill(*folders, count=5, **options):
    for folder in folders:
        for i in range(count):
            save(f"pics/{folder}/{i}.png", (i, 0, 0), **options)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded, where even new files are cached."""
    names, read = [], image_cache.read_image
    monkeypatch.setattr(image_cache, "SETTLED_SECONDS", 0)
    monkeypatch.setattr(image_cache, "read_image", lambda p, s: names.append(p) or read(p, s))
    return names


def test_the_recipe_learns_mixed_files_and_the_run_predicts_after_a_move(mlplab, train):
    for i in range(20):
        for label, colour in {"red": (200, 5 * i, 9), "blue": (9, 5 * i, 200)}.items():
            suffix = ["png", "JPG", "bmp", "gif", "webp"][i % 5]
            save(f"old/pics/{label}/{i}.{suffix}", colour, (9 + i, 20))
    options = "data.size=[4,6] data.shift=1 data.flip=true trainer.max_epochs=10 watch=false"
    run = train(f"data=image_folder data.path=old/pics {options}", "old/run")
    assert result(run)["metrics"]["test/acc"] == 1
    Path("old").rename("new")
    assert ",blue," in mlplab("predict new/run new/pics/blue/1.JPG").out
    Path("new/pics").rename("elsewhere")
    assert "Identical" in mlplab("reproduce new/run data.path=elsewhere").out
    Path("elsewhere/red/0.png").unlink()
    assert "has changed" in mlplab("reproduce new/run data.path=elsewhere", status=2).err


@pytest.mark.parametrize(
    ("folders", "rows"),
    [
        ("a b", [6, 2, 2]),
        ("train/a train/b", [6, 2, 2]),
        ("train/a train/b test/b", [8, 2, 5]),
        ("Training/a Training/b valid/a", [8, 5, 2]),
        ("seg_train/a seg_train/b/deeper seg_test/a val/b", [10, 5, 5]),
        ("train/a train/b test", [6, 2, 2]),
        ("a b __MACOSX/a .cache", [6, 2, 2]),
    ],
)
def test_the_usual_layouts_are_understood(folders, rows):
    fill(*folders.split())
    info = ImageFolder("pics").info
    assert (info.classes, list(info.rows.values())) == (["a", "b"], rows)


def test_a_class_may_be_called_train_or_be_a_link():
    fill("train", "test tube", "../bus")
    Path("pics/bus").symlink_to("../bus")
    Path("bus/again").symlink_to("../pics")
    Path("pics/train/notes.txt").touch()
    info = ImageFolder("pics").info
    assert (info.classes, sum(info.rows.values())) == (["bus", "test tube", "train"], 15)
    assert "skipped 1 file, not images: 'train/notes.txt'" in info.details["summary"]


def test_the_size_and_the_channels_suit_the_images():
    fill("a", "b", mode="L")
    assert ImageFolder("pics").info.input_shape == [1, 4, 6]
    assert ImageFolder("pics").info.hash == ImageFolder("pics", channels=1).info.hash
    assert ImageFolder("pics", size=5, channels=3).info.input_shape == [3, 5, 5]
    save("pics/a/large.png", "green", (90, 70))
    assert ImageFolder("pics").info.input_shape == [3, 32, 32]


def test_trials_that_score_the_same_files_share_a_leaderboard_table():
    def split(**options):
        return ImageFolder("pics", **options).info.details["split"]

    fill("a", "b")
    first = split()
    assert first == split(size=3, channels=1) == split(train_fraction=0.5, label_noise=0.2)
    assert split(folds=2, fold=0) == split(folds=2, fold=1, size=3)
    assert first not in (split(split_seed=1), split(folds=2))
    save("pics/a/0.png", size=(50, 50))
    assert split() != first


@pytest.mark.parametrize("group", ["folder", r"p(\d+)"])
def test_a_groups_images_stay_in_one_split(group):
    for person in range(10):
        for name in ("a/p{}/1.png", "a/p{}/2.png", "b/p{}/1.png"):
            save("pics/" + name.format(person), (person, 0, 0))
    splits = ImageFolder("pics", group=group).splits.rows.values()
    assert [len(rows.x[:, 0].unique()) for rows in splits] == [7, 1, 2]


def test_only_new_and_changed_files_are_decoded_again(decoded):
    fill("a", "b")
    first = ImageFolder("pics").info
    assert ImageFolder("pics").info == first
    assert len(decoded) == 10

    save("pics/a/0.bmp", "black")
    ImageFolder("pics").sample()
    before = os.stat("pics/a/0.bmp")
    save("pics/a/0.bmp", "white")  # as long as before, and made to look as old
    os.utime("pics/a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("pics/b/2.png").unlink()
    cached = ImageFolder("pics").info
    assert decoded[10:] == ["pics/a/0.bmp"] * 2
    shutil.rmtree("data")
    assert ImageFolder("pics").info == cached


def test_a_damaged_cache_is_made_again(decoded):
    fill("a", "b")
    first = ImageFolder("pics").info
    [cache] = Path("data/decoded").iterdir()
    content = bytearray(cache.read_bytes())
    content[-300] ^= 1
    cache.write_bytes(content)
    assert ImageFolder("pics").info == first
    assert len(decoded) == 20


def test_files_that_have_just_changed_are_not_cached(decoded, monkeypatch):
    monkeypatch.setattr(image_cache, "SETTLED_SECONDS", 1000)
    fill("a", "b")
    assert ImageFolder("pics").info == ImageFolder("pics").info
    assert len(decoded) == 20


@pytest.mark.parametrize("threshold", ["_WORTH_A_THREAD", "_WORTH_PROCESSES"])
def test_all_cores_decode_the_same_pixels_and_a_reader_writes_no_cache(monkeypatch, threshold):
    fill("a", "b", count=70)
    reader = ImageFolder("pics")
    reader.read_only = True
    first = reader.info
    assert not Path("data").exists()
    monkeypatch.setattr(image_cache, threshold, 0)
    monkeypatch.setattr(image_cache, "usable_cores", lambda: 2)
    state, children = torch.get_rng_state(), set(multiprocessing.active_children())
    assert ImageFolder("pics").info == first
    assert torch.equal(torch.get_rng_state(), state)
    Path("pics/b/69.png").write_text("not an image")
    with pytest.raises(InputError, match=r"b/69\.png cannot be read"):
        ImageFolder("pics").sample()
    assert set(multiprocessing.active_children()) <= children


def test_every_unreadable_image_is_named(mlplab):
    fill("a", "b")
    Path("pics/a/text.jpg").write_text("not an image")
    Image.fromarray(np.random.default_rng(0).integers(255, size=(40, 40), dtype="u1")).save("c.png")
    Path("pics/b/cut.png").write_bytes(Path("c.png").read_bytes()[:500])
    Path("pics/b/gone.png").symlink_to("nowhere")
    error = mlplab("train data=image_folder data.path=pics", status=2).err
    for name in ("a/text.jpg", "b/cut.png", "b/gone.png"):
        assert f"{name} cannot be read as an image" in error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "nothing"}, "no such folder"),
        ({"path": "pics/a"}, "needs a folder for each class.*none does"),
        ({"path": "."}, "only 'pics' does"),
        ({"size": 10**6}, "10 images of 1000000x1000000 pixels need about 55,879.4 GiB"),
        ({"group": "folder"}, "no image has such a group"),
        ({"group": "("}, "not a regular expression"),
    ],
)
def test_what_cannot_work_is_refused_before_any_decoding(decoded, options, words):
    fill("a", "b")
    with pytest.raises(InputError, match=words):
        ImageFolder(**{"path": "pics"} | options).sample()
    assert not decoded


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_ctrl_c_does_not_reach_the_processes_that_decode(monkeypatch):
    """They would end with tracebacks. A terminal signals its foreground process group."""
    monkeypatch.setattr(image_cache, "usable_cores", lambda: 2)
    monkeypatch.setattr(image_cache, "read_image", lambda *_: os.getpgrp())
    groups = set(image_cache.decode(["a.png"] * 2000, (1, 2, 2)))
    assert len(groups) == 2
    assert os.getpgrp() not in groups
