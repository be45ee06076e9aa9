"""A figure as SVG, PDF or PNG bytes, or as pixels."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mlplab.errors import InputError
from mlplab.figures.style import styled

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


def render_for(figure: Figure, path: Path, dpi: int = 150) -> bytes:
    """In the format that the file's name ends with."""
    if (kind := path.suffix[1:].lower()) not in _METADATA:
        raise InputError(f"{path}: a figure's name must end in .svg, .pdf or .png")
    return render(figure, kind, dpi)


def to_array(figure: Figure, dpi: int = 100) -> np.ndarray:
    """uint8, [height, width, 3]."""
    return np.asarray(Image.open(io.BytesIO(render(figure, "png", dpi))).convert("RGB"))
