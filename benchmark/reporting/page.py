"""The report as one HTML file that needs nothing: no script, and its pictures inside it."""

import base64
from collections.abc import Sequence

import jinja2

from benchmark.reporting.contents import TITLE, Section


def as_html(sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return templates.get_template("page.html").render(title=TITLE, sections=sections)
