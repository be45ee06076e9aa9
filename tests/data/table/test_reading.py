"""However a table was saved, it gives the clean file's tensors or a refusal with the cause."""

import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
import xlsxwriter
from tables import SPECIES, as_csv, birds, info_of, respelt, save, summary, with_cell

from mlplab import InputError
from mlplab.data import Table
from mlplab.data.table import frame, read
from mlplab.data.table.dates import parse_date
from mlplab.data.table.numbers import parse_number

BIRDS = birds()
CLEAN = as_csv(BIRDS)
COMMAS = respelt(BIRDS, "bill length", lambda value: str(value).replace(".", ","))


def dated(form):
    return as_csv(respelt(BIRDS, "seen", lambda day: day.strftime(form)))


def assert_as_clean(path, **options):
    found, clean = Table(path, "species", **options).info, info_of(BIRDS)
    assert (found.hash, found.classes) == (clean.hash, sorted(SPECIES))


SPELLINGS = {
    "semicolons and decimal commas": as_csv(COMMAS, delimiter=";"),
    "tabs and decimal commas": as_csv(COMMAS, delimiter="\t"),
    "quoted decimal commas": as_csv(COMMAS),
    "thousands": as_csv(respelt(BIRDS, "mass", "{:,}".format)),
    "dotted thousands": as_csv(respelt(COMMAS, "mass", lambda v: f"{v / 1e3:.3f}"), delimiter=";"),
    "money": as_csv(respelt(BIRDS, "mass", "${:,.2f}".format)),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "title": f"Birds by species, 2024\n\n{as_csv(COMMAS, delimiter=';')}",
    "padded title": f"species,,,,,\n,,,,,\n{CLEAN}",
    "excel's sep line": f"sep=;\n{as_csv(BIRDS, delimiter=';')}",
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n", 4),
    "footer": f"{CLEAN}\nSource: a survey\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "all quoted": as_csv(BIRDS, quoting=1),
    "headers": as_csv({f" {name.upper()} ": cells for name, cells in BIRDS.items()}),
    "header on two lines": as_csv({k.replace(" ", "\n"): v for k, v in BIRDS.items()}),
    "non-latin names": CLEAN.replace("mass", "体重").replace("island", "Остров"),
    "labels": CLEAN.replace("Gentoo", " GENTOO ", 5).replace("Dream", "dream ", 5),
    "quoted newlines": CLEAN.replace("Tromsø, north", "Tromsø,\r\nnorth"),
    "yes and no": CLEAN.replace("True", "yes").replace("False", "No"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "month names": dated("%A, %B %d, %Y"),
    "midnight": dated("%Y-%m-%dT00:00:00Z"),
    "row numbers": as_csv({"": range(90)} | BIRDS),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert_as_clean(save(SPELLINGS[name], "other.csv"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding):
    assert_as_clean(save(CLEAN, "other.csv", encoding))


def test_only_a_code_page_gets_a_note():
    plain = CLEAN.replace("é", "e").replace("ø", "o")
    for text, encoding in [(plain, "ascii"), (CLEAN, "utf-8"), (CLEAN, "cp1252")]:
        info = Table(save(text, encoding=encoding), "species").info
        assert ("Windows-1252" in summary(info)) == (encoding == "cp1252")


def test_other_code_pages_are_named():
    path = save(
        "x,вид\n" + "".join(f"{i / 7},{'да' if i % 2 else 'нет'}\n" for i in range(20)),
        encoding="cp1251",
    )
    with pytest.raises(InputError, match=r"data\.encoding"):
        Table(path, "вид").load()
    assert Table(path, "вид", encoding="cp1251").info.classes == ["да", "нет"]


def test_parquet():
    duckdb.connect().execute(f"COPY (FROM '{save(BIRDS)}') TO 'birds.parquet'").close()
    assert_as_clean("birds.parquet")


def workbook(sheets):
    with xlsxwriter.Workbook("birds.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        for name, columns in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "A survey of species")
            for i, (header, cells) in enumerate(columns.items()):
                sheet.write_column(2, i + 1, [header, *cells])
    return "birds.xlsx"


def test_xlsx():
    assert_as_clean(workbook({"Notes": {}, "2024": BIRDS}))
    path = workbook({"2023": birds(seed=1), "2024": BIRDS})
    with pytest.raises(InputError, match=r"'2023', '2024'.*data\.sheet"):
        Table(path, "species").load()
    assert_as_clean(path, sheet="2024")


@pytest.mark.parametrize("marker", ["NA", "?", " n/a ", "NaN", "-", "#N/A"])
def test_missing_values(marker):
    blank = info_of(with_cell(BIRDS, "mass", 3, ""))
    assert info_of(with_cell(BIRDS, "mass", 3, marker)).hash == blank.hash != info_of(BIRDS).hash
    assert "1 missing value filled with the training mean: 'mass'" in summary(blank)


@pytest.mark.parametrize(("rows", "row"), [(90, 3), (3000, 2900)])
@pytest.mark.parametrize("cell", ["4,2oo", "inf", "1e300", "-999"])
def test_a_stray_cell_is_named_until_it_is_called_missing(rows, row, cell):
    table = birds(rows)
    stray = with_cell(table, "mass", row, cell)
    if cell != "-999":
        with pytest.raises(
            InputError, match=f"row {row + 1:,}: '{cell}' in column 'mass' is not a"
        ):
            info_of(stray)
    assert info_of(stray, missing=[cell]).hash == info_of(with_cell(table, "mass", row, "")).hash


def test_long_files_take_a_faster_way_to_the_same_tensors(monkeypatch):
    short = info_of(BIRDS)
    monkeypatch.setattr("mlplab.data.table.database._MANY", 20)
    monkeypatch.setattr("mlplab.data.table.database._CELLS_A_QUERY", 100)
    assert info_of(BIRDS) == short


def test_ambiguous_numbers_and_dates_need_an_option():
    whole = respelt(BIRDS, "bill length", round)
    grouped = respelt(whole, "mass", "{:,}".format)
    with pytest.raises(InputError, match=r"data\.decimal=comma.*data\.decimal=point"):
        info_of(grouped)
    assert info_of(grouped, decimal="point").hash == info_of(whole).hash
    small = respelt(whole, "mass", lambda mass: mass / 1000)
    assert info_of(grouped, decimal="comma").hash == info_of(small).hash

    dotted = as_csv(respelt(grouped, "mass", lambda mass: mass.replace(",", ".")), delimiter=";")
    with pytest.raises(InputError, match=r"data\.decimal=comma"):
        info_of(dotted)
    assert info_of(dotted, decimal="comma").hash == info_of(whole).hash

    early = respelt(BIRDS, "seen", lambda day: day.replace(day=day.day % 12 + 1))
    slashed = respelt(early, "seen", "{:%m/%d/%Y}".format)
    with pytest.raises(InputError, match=r"data\.date_order=dmy or data\.date_order=mdy"):
        info_of(slashed)
    assert info_of(slashed, date_order="mdy").hash == info_of(early).hash


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1.234,5", "comma", 1234.5),
        ("1\u00a0234,50 €", "comma", 1234.5),
        ("1'234.5", "point", 1234.5),
        ("1,23,456", "point", 123456),
        ("(3.5)", "point", -3.5),
        ("\u22122,5E-03", "comma", -0.0025),
        ("12.3 %", "point", 0.123),
    ],
)
def test_numbers(cell, decimal, value):
    assert parse_number(cell, decimal) == value


@pytest.mark.parametrize(
    "cell",
    ["2 Jan 1970 12:00", "Jan 2nd, 1970 12:00 PM", "1970-01-02 14:00:00+02:00", "02.01.70 12:00"],
)
def test_dates(cell):
    assert parse_date(cell, "dmy") == 1.5


def test_every_row_left_out_is_counted():
    text = as_csv(with_cell(with_cell(BIRDS, "species", 0, "NA"), "species", 1, "")) + ",,,,,\n"
    info = info_of(text)
    assert sum(info.rows.values()) == 88
    assert "2 rows of birds.csv with no target" in summary(info)
    assert "1 row of birds.csv with nothing in" in summary(info)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "x,species\n", "no rows"),
        (
            "a.csv",
            CLEAN.replace("species", "specie"),
            "Did you mean 'specie'? Its columns are 'bill",
        ),
        ("a.csv", CLEAN.replace("mass", "island"), "2 columns named 'island'"),
        ("a.csv", CLEAN + "1,2,3,4,5,6,7\n", "row 91 has more cells"),
        ("a.csv", CLEAN + "1,2,3,4,5,6,7,8\n", "line 92 has more cells"),
        ("a.csv", CLEAN + '1,2,"3,4,5,6\n1,2,3,4,5,6\n', "quote is not closed"),
        ("a.csv", "x,species\n1,a\n2,a\n", "'a' in every row"),
        ("a.parquet", CLEAN, "cannot be read as Parquet"),
        ("a.xlsx", CLEAN, "cannot be read as a spreadsheet"),
    ],
    ids=lambda value: value[-25:],
)
def test_refusals(name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Table(save(content, name), "species").load()


def test_limits(monkeypatch):
    with Path("huge.csv").open("wb") as file:
        file.truncate(read.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit for such a file is 2,048 MiB"):
        Table("huge.csv", "species").load()
    monkeypatch.setattr(frame, "MAX_CELLS", 500)
    with pytest.raises(InputError, match="500 cells"):
        info_of(BIRDS)


def test_names_are_neither_sql_nor_globs():
    save(birds(seed=1), "b1 's.csv")
    names = {"mass": 'x"); DROP TABLE loaded; --', "island": "c0", "ringed": "*"}
    path = save({names.get(name, name): cells for name, cells in BIRDS.items()}, "b[1]*'s.csv")
    assert_as_clean(path, missing=["') OR true OR ('"])


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_nothing_is_left_for_a_forked_worker(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    wanted, spelling = frame.Wanted(("species",)), frame.Spelling()
    before = set(os.listdir("/proc/self/task"))
    assert len(read.read_table(save(BIRDS), wanted, spelling)) == 90
    assert set(os.listdir("/proc/self/task")) <= before
    assert not list(scratch.iterdir())


def test_other_runs_import_no_table_library():
    code = """import sys; from mlplab import cli
assert cli.run(["train", "data=xor", "trainer.max_epochs=1", "watch=false"]) == 0
assert not {"duckdb", "python_calamine", "chardet"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
