"""A small table with a column of every kind, and ways to save it."""

import csv
import datetime
import io
from pathlib import Path

import numpy as np

from mlplab.data import Table
from mlplab.data.table.recorded import Recorded, encode

SPECIES = ["Adélie", "Gentoo", "Chinstrap"]


def birds(rows=90, seed=0):
    generator = np.random.default_rng(seed)
    kinds = np.arange(rows) % 3
    days = generator.integers(0, 900, rows).tolist()
    return {
        "bill length": (30 + 10 * kinds + generator.normal(size=rows)).round(2).tolist(),
        "mass": generator.integers(2500, 6000, rows).tolist(),
        "island": generator.choice(["Dream", "Biscoe", "Tromsø, north"], rows).tolist(),
        "ringed": (generator.random(rows) < 0.5).tolist(),
        "seen": [datetime.date(2021, 1, 1) + datetime.timedelta(day) for day in days],
        "species": [SPECIES[kind] for kind in kinds],
    }


def as_csv(columns, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def save(content, name="birds.csv", encoding="utf-8"):
    Path(name).write_bytes(
        (as_csv(content) if isinstance(content, dict) else content).encode(encoding)
    )
    return name


def respelt(columns, name, spell):
    return columns | {name: [spell(cell) for cell in columns[name]]}


def with_cell(columns, name, row, cell):
    return columns | {name: [*columns[name][:row], cell, *columns[name][row + 1 :]]}


def info_of(content, target="species", **options):
    return Table(save(content), target, **options).info


def summary(info):
    return "\n".join(info.details["summary"])


def feature(info, name):
    return next(found for found in Recorded.of(info).features if found.name == name)


def places(info, name):
    """Which of the network's inputs a column became."""
    features = Recorded.of(info).features
    start = sum(found.width for found in features[: features.index(feature(info, name))])
    return slice(start, start + feature(info, name).width)


def inputs_of(info, name, rows):
    return encode(rows, info)[:, places(info, name)]


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, rows)).round(3)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
