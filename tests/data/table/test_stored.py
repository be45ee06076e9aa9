"""Runs that 0.3.0 stored, on a table that the later rules read differently. Never regenerate them.

expected.json holds what 0.3.0 itself computed.
"""

import shutil
from pathlib import Path

import pytest
from support import read_json, record, result, trial_folders

from mlplab import load
from mlplab.data import Table

STORED = Path(__file__).parent / "stored_by_0.3.0"
EXPECTED = read_json(STORED / "expected.json")


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text().replace('"/project', f'"{tmp_path.as_posix()}'))


@pytest.mark.parametrize("expected", EXPECTED["tables"], ids=lambda e: str(e["options"]))
def test_version_1_gives_the_data_that_0_3_gave(expected):
    info = Table(STORED / "clinic.csv", version=1, **expected["options"]).info
    assert (info.hash, info.details["split"]) == (expected["hash"], expected["split"])
    sums = pytest.approx([expected["offset"], expected["scale"]], rel=1e-12)
    assert [sum(info.offset), sum(info.scale)] == sums


def test_a_stored_run_predicts_and_resumes_as_before(mlplab, stored):
    found = load("single")("clinic.csv")[[0, 7, 119], 0].tolist()
    assert found == pytest.approx(EXPECTED["probabilities"], rel=1e-4, abs=1e-7)
    mlplab("resume single")
    assert result("single")["history"][-1]["val/loss"] == pytest.approx(EXPECTED["loss"], rel=1e-4)


def test_a_stored_search_makes_its_new_trials_by_the_old_rules(mlplab, stored):
    sweep = Path("search/sweep.json")
    sweep.write_text(sweep.read_text().replace('"trials": 2', '"trials": 3'))
    mlplab("resume search")
    data = [record(trial)["data"] for trial in trial_folders("search")]
    assert len(data) == 3
    assert len({(found["hash"], found["details"]["split"]) for found in data}) == 1
    assert Table("clinic.csv", "mark").info.hash != data[0]["hash"]
