"""One offline HTML file from a template. Every value is escaped, and the page may load nothing."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from lowhawk import __version__
from lowhawk.files import write_bytes

TABLES = Path(__file__).with_name("tables.html")
"""A page of `lead`, `notes` and `tables`."""


def write_page(path: Path, template: Path, *, title: str, **values: Any) -> None:
    write_bytes(path, render(template, title=title, **values).encode(errors="backslashreplace"))


def render(template: Path, **values: Any) -> str:
    """`template` may extend page.html, and import the macros of parts.html and charts.html."""
    return _environment(template.parent).get_template(template.name).render(version=__version__, **values)


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def without_folders(message: str, paths: Sequence[Path]) -> str:
    """A report is passed around, and its reader has no need of this machine's paths."""
    for folder in sorted({str(path.parent) for path in paths if path.parent.name}, key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return re.sub(r"^(Pictures are from ).*[/\\]", r"\1", message)
