"""However a table was saved, it gives the clean file's tensors or a refusal with the cause."""

import bz2
import datetime
import gzip
import lzma
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pytest
import xlsxwriter
from hydra.core.override_parser.overrides_parser import OverridesParser
from tables import SPECIES, as_csv, birds, info_of, read_rows, respelt, save, summary, with_cell

from mlplab import InputError
from mlplab.data import Table
from mlplab.data.table import frame
from mlplab.data.table.parse.dates import parse_date
from mlplab.data.table.parse.numbers import parse_number
from mlplab.data.table.read import sources as read
from mlplab.data.table.recorded import encode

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
    "r's row names": as_csv({"": [f"n{i}" for i in range(90)]} | BIRDS, quoting=2)[3:],
    "r's write.table": as_csv({"": range(1, 91)} | BIRDS, quoting=1, delimiter=" ")[3:],
    "aligned": as_csv(BIRDS, delimiter=" ").replace(" ", "   ").replace("\n", "\n  "),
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
    monkeypatch.setattr("mlplab.data.table.read.database._MANY", 20)
    monkeypatch.setattr("mlplab.data.table.read.database._CELLS_A_QUERY", 100)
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
            "Did you mean 'specie'? Write data.target=specie. Its columns are 'bill",
        ),
        ("a.csv", CLEAN.replace("mass", "island"), "2 columns named 'island'"),
        ("a.csv", CLEAN + "1,2,3,4,5,6,7\n", "row 91 has more cells"),
        ("a.csv", CLEAN + "1,2,3,4,5,6,7,8\n", "line 92 has more cells"),
        ("a.csv", CLEAN + '1,2,"3,4,5,6\n1,2,3,4,5,6\n', "line 92 has a quote that is not closed"),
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


def frame_of(content, *names, file="a.csv", **options):
    path = content if isinstance(content, Path) else save(content, file)
    return read.read_table(path, frame.Wanted(names, targets=names[:1]), frame.Spelling(**options))


def cells(found):
    texts = {name: frame.as_text(column) for name, column in found.columns.items()}
    return {name: [text.levels[code] for code in text.codes] for name, text in texts.items()}


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(suffix, module, monkeypatch):
    path = Path(f"birds.csv.{suffix}")
    path.write_bytes(packed := module.compress(CLEAN.encode("utf-16")))
    assert_as_clean(path)
    path.write_bytes(packed[:-40])
    with pytest.raises(InputError, match="cannot be read"):
        frame_of(path, "species")
    path.write_bytes(packed)
    monkeypatch.setattr(frame, "MAX_BYTES", len(packed) + 1)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        frame_of(path, "species")


@pytest.mark.parametrize("before", [0, 1500])
@pytest.mark.parametrize(
    ("delimiter", "written", "meant"),
    [
        (",", r'"a \"b\", c"', 'a "b", c'),
        (";", r'"5\""', '5"'),
        (",", r'"C:\a\"', "C:\\a\\"),
        (",", '"a ""b""\nc"', 'a "b"\nc'),
        ("\t", '"Big" Joe', '"Big" Joe'),
        (",", '"Big" Joe', '"Big" Joe'),
        ("\t", '"tis', '"tis'),
        ("|", '5" nail', '5" nail'),
        (",", "x" * 200_000, "x" * 200_000),
    ],
    ids=lambda value: str(value)[:12],
)
def test_awkward_cells(delimiter, written, meant, before):
    rows = [["x", "name", "y"], *[["1", "a", "b"]] * before, ["2", written, "c"], ["3", "d", "e"]]
    found = cells(frame_of("".join(delimiter.join(row) + "\n" for row in rows), "y"))
    assert found["name"] == ["a"] * before + [meant, "d"]
    assert found["y"] == ["b"] * before + ["c", "e"]


@pytest.mark.parametrize("first", ["1,a,b\n", '1,"a\nb",c\n', "1,a\n"])
@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('2,"a,b\n3,c,d\n', "1,50[34] has a quote that is not closed"),
        ('2,a,"b', "1,50[34] has a quote that is not closed"),
        ("2,a,b,c\n", "1,50[234] has more cells"),
        ("2,a,b,,,c\n", "1,50[34] has more cells"),
    ],
)
def test_no_late_fault_loses_cells(first, last, message):
    with pytest.raises(InputError, match=message):
        frame_of("x,name,y\n" + first + "1,a,b\n" * 1500 + last, "y")


def test_rows_between_two_stray_quotes_are_named():
    found = frame_of('x\tname\ty\n1\t"a\tp\n2\tb\tq\n3\t5"\tp\n4\tc\tq\n', "y")
    assert re.search("row 1: .* in column 'name' spans several lines", found.notes[0])


def test_the_head_of_a_wide_file_ends_between_rows(monkeypatch):
    monkeypatch.setattr("mlplab.data.table.read.textfile.MAX_LINE", 200)
    assert_as_clean(save(CLEAN))
    with pytest.raises(InputError, match="line longer than the limit"):
        frame_of(f"x,y\n{'a' * 500},b\n", "y")


@pytest.mark.parametrize(
    "text", ["  x   y\n1.5   a\n 20\tb  \n", "# x y\n1.5 a\n20 b\n", "x \t y\r\n\r\n1.5 a\r\n20 b"]
)
def test_aligned_text(text):
    assert cells(frame_of(text, "y")) == {"x": ["1.5", "20"], "y": ["a", "b"]}


def test_spaces_are_the_last_resort():
    found = cells(frame_of("Tree heights\nx\ty\n1\ta\n\tb\nSource: survey\nin spring\n2\tc\n", "y"))
    assert (found["x"][:2], found["y"][:2]) == (["1", ""], ["a", "b"])


def test_a_gap_in_aligned_text_is_not_guessed_at():
    with pytest.raises(InputError, match="row 2 lacks a cell"):
        frame_of("w   x   y\n1   2   a\n3       b\n4   5   c\n", "y")
    found = frame_of("w x y\n1 2 a\n3  b\n4 5 c\n", "y", delimiter="space")
    assert cells(found)["x"] == ["2", "", "5"]


@pytest.mark.parametrize(
    ("name", "message"), [("a.arff", "ARFF"), ("a.dat", "ARFF"), ("a.zip", "is an archive")]
)
def test_other_formats_are_named(name, message):
    with pytest.raises(InputError, match=message):
        frame_of("% birds\n@relation b\n@ATTRIBUTE x real\n@data\n1\n", "x", file=name)


BARE = "5.2,0.25,oak\n7.5,0.5,elm\n2.0,1,oak\n9.25,2,elm\n"


@pytest.mark.parametrize(
    "text",
    [BARE, BARE.replace(",", "  "), "a,x,p\nb,x,q\na,y,2\n", "?,1,2\n3,4,5\n6,7,8\n"],
)
def test_a_file_with_no_header_keeps_every_row(text):
    found = frame_of(text, "2")
    assert (list(found.columns), len(found)) == (["0", "1", "2"], text.count("\n"))
    assert "has no header" in found.notes[0]


def test_a_title_above_rows_with_no_header():
    found = frame_of(f"# Trees\n\n{BARE}", "2")
    assert (len(found), found.notes[1]) == (4, "skipped 1 row above the table")


def test_a_column_named_after_one_of_its_values_gets_a_note():
    found = frame_of("subject,sender,spam\nhi,ann,ham\nwin,bob,spam\n", "spam")
    assert (len(found), "data.header=false" in found.notes[0]) == (2, True)


def test_decimal_commas_with_no_header():
    found = frame_of(BARE.replace(",", ";").replace(".", ","), "2")
    assert cells(found)["0"] == ["5.2", "7.5", "2", "9.25"]


@pytest.mark.parametrize(
    ("text", "target"),
    [(BARE, "oak"), (BARE, "7.5"), ("0,1,2\n1,0,2\n2,1,0\n", "2"), (CLEAN, "5")],
)
def test_a_doubtful_header_is_refused_with_the_option(text, target):
    with pytest.raises(InputError, match=r"data\.header=false"):
        Table(save(text), target).load()


@pytest.mark.parametrize("target", ["3", "tree"])
def test_the_numbers_of_the_columns_are_listed(target):
    with pytest.raises(InputError, match=r"Its columns are '0', '1', '2'.\nNote: .* no header"):
        Table(save(BARE), target).load()


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021"])
def test_numbers_as_names_get_a_note(header):
    found = frame_of(f"{header}\n5.5,6,7\n8.5,9,10\n", header.split(",")[-1])
    assert (list(found.columns), len(found)) == (header.split(","), 2)
    assert "data.header=false" in found.notes[0]


def test_the_header_option_settles_it():
    text = "0,1,2\n1,0,2\n2,1,0\n"
    assert cells(frame_of(text, "2", header=True))["0"] == ["1", "2"]
    assert cells(frame_of(text, "2", header=False))["0"] == ["0", "1", "2"]
    assert list(frame_of(BARE, "2", header=True).columns) == ["5.2", "0.25", "oak"]


def test_rows_above_the_header_are_counted():
    assert "skipped 2 rows above the header" in summary(info_of(f"Birds\n\n2024\n{CLEAN}"))


@pytest.mark.parametrize("target", [0, 2])
def test_a_model_trained_with_no_header_predicts_with_none(target, mlplab):
    rows = [[f"{i % 2 * 5 + i / 99:.3f}", f"{i * 7 % 11}.5", "unused"] for i in range(60)]
    labels = ["oak", "elm"] * 30
    whole = [[*row[:target], y, *row[target:]] for row, y in zip(rows, labels, strict=True)]
    for name, table in {"whole.csv": whole, "new.csv": rows, "one.csv": rows[:1]}.items():
        save("".join(",".join(row) + "\n" for row in table), name)
    options = f"data.path=whole.csv data.target={target} trainer.max_epochs=20 hydra.run.dir=run"
    mlplab(f"train data=table watch=false {options}")
    for arguments, count in [("whole.csv", 60), ("new.csv --no-header", 60), ("one.csv", 1)]:
        mlplab(f"predict run {arguments} -o out.csv")
        assert [next(iter(row.values())) for row in read_rows("out.csv")] == labels[:count]
    assert "has no column" in mlplab("predict run new.csv --header", status=2).err


def test_new_rows_keep_the_numbers_that_their_columns_had_in_training():
    wanted = frame.Wanted(("1", "2"), targets=("0",), width=4)  # the last column was left out
    for text in ["a,5,6,7\n", "5,6,7\n"]:
        found = cells(read.read_table(save(text), wanted, frame.Spelling()))
        assert (found["1"], found["2"]) == (["5"], ["6"])
    with pytest.raises(InputError, match="trained on a file of 4"):
        read.read_table(save("5,6\n"), wanted, frame.Spelling())


@pytest.mark.parametrize(
    ("name", "typed", "argument"),
    [
        ("mass (g)", "mass g", 'data.target="mass (g)"'),
        ("Höhe, m", "hohe, m", 'data.target="Höhe, m"'),
        ('the "best" guess', "best guess", r'data.target="the \"best\" guess"'),
        ("strength_" * 8, "strength", "data.target=" + "strength_" * 8),
    ],
)
def test_did_you_mean_gives_what_to_type(name, typed, argument):
    found = frame_of(as_csv({"x": [1, 2], name: [3, 4]}), typed)
    with pytest.raises(InputError) as error:
        found.find(typed, "data.target")
    assert shlex.split(re.search(r"Write (.*)\. Its", str(error.value))[1]) == [argument]
    [override] = OverridesParser.create().parse_overrides([argument])
    assert found.find(override.value(), "data.target") == name


def test_a_workbook_with_no_header():
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet()
        sheet = book.add_worksheet()
        for i, row in enumerate([[5.5, 1, "oak"], [2, 3, "elm"]]):
            sheet.write_row(i + 1, 1, row)
    found = cells(frame_of(Path("a.xlsx"), "2"))
    assert found == {"0": ["5.5", "2"], "1": ["1", "3"], "2": ["oak", "elm"]}


def test_merged_cells_hold_their_value_in_every_row():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:D2", "y")
        sheet.write_row("B3", ["subject", "x", "y"])
        sheet.merge_range("B4:B6", "Ann")
        sheet.write_column("C4", [1, 2, 3])
        sheet.write_column("D4", ["p", "q", "p", "q"])
        sheet.merge_range("B7:C7", 9)
        sheet.merge_range("B8:D8", "Source: a survey")
    assert cells(frame_of(Path("a.xlsx"), "y")) == {
        "subject": ["Ann", "Ann", "Ann", "9", "Source: a survey"],
        "x": ["1", "2", "3", "9", ""],
        "y": ["p", "q", "p", "q", ""],
    }


@pytest.mark.parametrize("form", ["xlsx", "clock", "python", "pandas"])
def test_durations_are_hours(form):
    hours = [i * 7 % 120 + 0.5 for i in range(90)]
    spell = {
        "clock": lambda h: f"{int(h)}:30:00",
        "pandas": lambda h: f"{int(h // 24)} days {int(h % 24):02}:30:00",
    }.get(form, lambda h: datetime.timedelta(hours=h))
    table = BIRDS | {"flight": list(map(spell, hours))}
    path = save(table, "a.csv")
    if form == "xlsx":
        with xlsxwriter.Workbook(path := "a.xlsx", {"default_date_format": "[h]:mm:ss"}) as book:
            sheet = book.add_worksheet()
            for i, (name, column) in enumerate((table | {"seen": map(str, BIRDS["seen"])}).items()):
                sheet.write_column(0, i, [name, *column])
    info = Table(path, "species").info
    assert info.hash == info_of(BIRDS | {"flight": hours}).hash
    row = {name: column[:1] for name, column in BIRDS.items()}
    short, number = (encode(save(row | {"flight": [cell]}), info) for cell in ("2:15:00", 2.25))
    assert np.array_equal(short, number)


def test_times_of_day_are_not_durations():
    assert cells(frame_of("at,y\n09:30,a\n24:00,b\n", "y"))["at"] == ["09:30", "24:00"]


@pytest.mark.parametrize(
    "cell", ["repeat('x', 1000)", "repeat('x', 1000) || i", "[repeat('x', 1000)]", "range(1000)"]
)
def test_a_small_parquet_file_that_unpacks_to_too_much(cell, monkeypatch):
    query = f"COPY (SELECT {cell} AS x, i AS y FROM range(200) t(i)) TO 'a.parquet'"
    duckdb.connect().execute(query).close()
    assert len(frame_of(Path("a.parquet"), "y")) == 200
    monkeypatch.setattr(frame, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        frame_of(Path("a.parquet"), "y")


def test_small_workbooks_that_unpack_to_too_much(monkeypatch):
    with xlsxwriter.Workbook("far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "y")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        frame_of(Path("far.xlsx"), "y")
    monkeypatch.setattr(frame, "MAX_BYTES", 100_000)
    with xlsxwriter.Workbook("shared.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["y", *["x" * 5000] * 30])
    with zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/styles.xml", " " * 200_000)
    for name in ("shared.xlsx", "packed.xlsx"):
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            frame_of(Path(name), "y")
