"""The files that are made from templates. Nothing that a user wrote goes into them."""

from __future__ import annotations

from pathlib import Path

import jinja2


def filled(name: str, **values: object) -> bytes:
    text = Path(__file__).with_name("templates").joinpath(name).read_text()
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return str(template.render(values)).encode()
