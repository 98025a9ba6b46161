"""The images of the README and of the generated documents."""

import io
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from derivations.scripts.pages import REPOSITORY_ROOT
from symmle import models

_MARGIN_PIXELS = 36
_BODY_HEIGHT_FRACTION = 0.91
"""The fraction of a page's height that lies above the page number."""


def plot_example_fit() -> Figure:
    """Return the diagnostic plot of a Weibull fit to the ball bearing data."""
    revolutions = np.loadtxt(REPOSITORY_ROOT / "examples/ball_bearings.csv", skiprows=1)
    return models.weibull.fit(revolutions).plot()


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path` as a PNG image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=130)
    _save_quantized(Image.open(buffer), path)


def save_derivation_image(path: Path) -> None:
    """Write an excerpt of the Weibull derivation to `path`, typeset by TeX and cropped."""
    derivation = models.weibull.derivation()
    *_, maximum, information = derivation.sections
    step_counts = ((maximum, 3), (information, 1))
    excerpt = [replace(section, steps=section.steps[:count]) for section, count in step_counts]
    with tempfile.TemporaryDirectory() as directory:
        pdf_path = Path(directory, "weibull.pdf")
        replace(derivation, title="", sections=excerpt).save(pdf_path)
        command = ["pdftoppm", "-png", "-gray", "-r", "150", "-singlefile", pdf_path]
        page = Image.open(io.BytesIO(subprocess.check_output(command)))
    body = page.convert("L").crop((0, 0, page.width, page.height * _BODY_HEIGHT_FRACTION))
    cropped = body.crop(ImageOps.invert(body).getbbox())
    _save_quantized(ImageOps.expand(cropped, _MARGIN_PIXELS, fill="white"), path)


def _save_quantized(image: Image.Image, path: Path) -> None:
    """Write `image` with a palette of 256 colours, which keeps the file small."""
    path.parent.mkdir(exist_ok=True)
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
