"""Data that is given in Python, as a file. A run keeps it, and so can resume and reproduce."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlplab.data.table.frame import Spelling, Text, Wanted
from mlplab.data.table.read.memory import read_columns
from mlplab.errors import InputError
from mlplab.runs.run import Run


class DataFile(NamedTuple):
    source: str  # the option of `data=` that reads it
    name: str
    write: Callable[[Path], None]
    settings: Mapping[str, Any] = {}  # which columns were given as y and as groups

    @contextmanager
    def stored_in(self, folder: Path) -> Iterator[Path]:
        """If no run begins in the folder, everything that this made is removed again."""
        Run(folder).check_unused()
        path, made = folder / self.name, [p for p in (folder, *folder.parents) if not p.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
        except FileExistsError as error:
            raise InputError(f"{error.filename} already exists. Choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}") from None
        try:
            self.write(path)
            yield path
        finally:
            if not Run(folder).exists:
                path.unlink()
                with suppress(OSError):
                    for empty in made:
                        empty.rmdir()


def as_file(data: Any) -> DataFile:
    """`data` is (x, y), (x, y, groups), a DataFrame, a dict of columns, or a dict of arrays."""
    if isinstance(data, tuple | list) and len(data) in (2, 3):
        _check_order(*data)
        if _is_frame(data[0]):
            return _frame_and_labels(*data)
        return _arrays(dict(zip(("x", "y", "groups"), data, strict=False)))
    if isinstance(data, Mapping) and any(map(_has_rows_of_several, data.values())):
        return _arrays({name: values for name, values in data.items() if values is not None})
    if isinstance(data, Mapping) or _is_frame(data):
        return DataFile("table", "data.parquet", partial(_write_table, data))
    raise InputError(
        f"data: should be (x, y), a DataFrame or a dict, and not {type(data).__name__}. "
        "For a file, give the overrides data=table or data=arrays, and data.path=FILE."
    )


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def _check_order(x: Any, *others: Any) -> None:
    """pandas pairs rows by their index, and scikit-learn by their position. Both must agree."""
    if not hasattr(x, "loc"):
        return
    for name, other in zip(("y", "groups"), others, strict=False):
        differs = hasattr(other, "loc") and not x.index.equals(other.index)
        if differs and len(x) == len(other) and x.index.isin(other.index).all():
            raise InputError(
                f"data: x and {name} have the same index in different orders. Pass "
                f"{name}.loc[x.index] to pair rows by index, or {name}.to_numpy() by position."
            )


def _has_rows_of_several(values: Any) -> bool:
    if isinstance(values, list) and values:
        return np.ndim(values[0]) > 0
    return getattr(values, "ndim", 1) > 1


def _frame_and_labels(x: Any, y: Any, groups: Any = None) -> DataFile:
    """It stays a table, so that its columns keep their names and may hold text."""
    columns = {str(name): x[name] for name in x.columns}
    if _is_frame(y):
        added = {str(name): y[name] for name in y.columns}
    elif (labels := _as_array("y", y)).ndim == 2:
        added = {f"target_{i}": column for i, column in enumerate(labels.T)}
    else:
        added = {str(getattr(y, "name", None) or "target"): labels}
    settings: dict[str, Any] = {"data.target": list(added) if len(added) > 1 else next(iter(added))}
    if taken := [name for name in added if name in columns]:
        raise InputError(f"data: y is named {taken[0]!r}, and so is a column of x. Drop it from x.")
    if groups is not None:
        settings["data.group"] = name = str(getattr(groups, "name", None) or "groups")
        added[name] = groups
    return as_file(columns | added)._replace(settings=settings)


def _arrays(given: Mapping[Any, Any]) -> DataFile:
    arrays: dict[str, Any] = {str(name): _as_array(name, values) for name, values in given.items()}
    if _is_frame(given.get("y")) and arrays["y"].shape[1] > 1:
        arrays["target_names"] = np.array(list(map(str, given["y"].columns)))
    return DataFile("arrays", "data.npz", lambda path: np.savez(path, **arrays))


def _as_array(name: str, values: Any) -> np.ndarray:
    """Never of Python objects, which NumPy would store as a pickle."""
    if hasattr(values, "detach"):  # a tensor, of which NumPy has no bfloat16
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"data: the rows of {name} must all have one shape ({error})") from None
    if np.ma.is_masked(values):
        raise InputError(f"data: {name} has masked values. Fill them in, or drop their rows.")
    if not array.dtype.hasobject:
        return array
    if all(isinstance(cell, str) for cell in array.flat):
        return array.astype(str)
    for place, cell in np.ndenumerate(array):
        if cell is None or str(cell) in ("nan", "<NA>"):
            raise InputError(f"data: {name}{list(place) if place else ''} is missing")
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"data: {name} must hold only numbers or only text ({error})") from None


def _write_table(table: Any, path: Path) -> None:
    """Its cells are read as `predict` reads a DataFrame's."""
    import duckdb

    frame = read_columns(table, Wanted(()), Spelling(), "data")
    columns, selected = {}, []
    for i, (name, cells) in enumerate(frame.columns.items()):
        if isinstance(cells, Text):
            columns[f"c{i}"], kind = np.array(cells.levels, object)[cells.codes], "VARCHAR"
        else:  # whole numbers stay whole, or the class 1 would be named 1.0
            known = cells[~np.isnan(cells)]
            whole = (abs(known) < 2**63).all() and not (known % 1).any()
            columns[f"c{i}"], kind = cells, "BIGINT" if whole else "DOUBLE"
        identifier = '"' + name.replace('"', '""') + '"'
        selected.append(f"c{i}::{kind} AS {identifier}")
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false").fetchall()
        connection.register("cells", columns)
        connection.sql(f"SELECT {', '.join(selected)} FROM cells").write_parquet(str(path))
