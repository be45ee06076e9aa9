"""A figure as SVG, PDF or PNG bytes, as a file, or as pixels."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mlplab.errors import InputError
from mlplab.figures.style import styled
from mlplab.runs.output import write_output

# With no date in it, the same figure is the same file.
_METADATA: dict[str, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}


@styled()
def render(figure: Figure, kind: str, dpi: int = 150) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return buffer.getvalue()


def save(figure: Figure, path: str | Path) -> None:
    """In the format that the name ends with."""
    path = Path(path)
    if (kind := path.suffix[1:].lower()) not in _METADATA:
        raise InputError(f"{path}: a figure's name must end in .svg, .pdf or .png")
    write_output(path, render(figure, kind))


def to_array(figure: Figure, dpi: int = 100) -> np.ndarray:
    """uint8, [height, width, 3]."""
    return np.asarray(Image.open(io.BytesIO(render(figure, "png", dpi))).convert("RGB"))
