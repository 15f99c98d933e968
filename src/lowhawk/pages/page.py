"""One offline HTML file from a template. Every value is escaped, and the page may load nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from lowhawk import __version__
from lowhawk.files import write_bytes


def write_page(path: Path, template: Path, *, title: str, **values: Any) -> None:
    """`template` extends page.html, and can import the macros of parts.html."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template(template.name).render(title=title, version=__version__, **values)
    write_bytes(path, page.encode(errors="backslashreplace"))


def without_folders(message: str, paths: Sequence[Path]) -> str:
    """A report is passed around, and its reader has no need of this machine's paths."""
    for folder in sorted({str(path.parent) for path in paths if path.parent.name}, key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return re.sub(r"^(Pictures are from ).*[/\\]", r"\1", message)
