"""Self-contained HTML pages: templates in which every value is escaped, and embedded pictures."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from boxless.core.files import write_text
from boxless.core.records import Pixels
from boxless.reports.overlays import encode_jpeg, hex_colour
from boxless.reports.summary import show, title

_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a class named `$x$` stays text
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "boxless",  # the same figure gives the same bytes
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[hex_colour(index) for index in range(10)]),
    "legend.frameon": False,
}


def write_page(template: str, target: Path, **values: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("boxless.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(show=show, figure_title=title, picture=picture_uri, figure=figure_uri)
    with chart_style():
        write_text(pages.get_template(template).render(values), target)


@contextmanager
def chart_style() -> Iterator[None]:
    """Build figures inside this; it also works as a decorator, `@chart_style()`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def figure_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return _uri("image/svg+xml", svg.getvalue())


def picture_uri(pixels: Pixels) -> str:
    return _uri("image/jpeg", encode_jpeg(pixels, quality=78))


def _uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
