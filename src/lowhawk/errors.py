"""The errors that lowhawk raises on purpose."""

import importlib.util
from collections.abc import Collection

_EXTRAS = {"train": ("torch", "onnx", "safetensors")}


class LowhawkError(Exception):
    """A refusal. Its message names the file and place, the cause, and the remedy."""


class DamagedInputError(LowhawkError):
    """One picture or video can't be read. Work on many inputs names it and goes on."""


def require_extra(extra: str) -> None:
    """Refuse, with the install command, if an optional package is missing."""
    if missing := [package for package in _EXTRAS[extra] if importlib.util.find_spec(package) is None]:
        raise LowhawkError(
            f"This needs {', '.join(missing)}, which the base install leaves out. "
            f'In lowhawk\'s source folder, run: pip install ".[{extra}]"'
        )


def check_choice(what: str, value: str, choices: Collection[str]) -> str:
    """The value, or a refusal that lists the choices."""
    if value not in choices:
        raise LowhawkError(f"{what} can't be {value!r}. Choose from: {', '.join(choices)}.")
    return value
