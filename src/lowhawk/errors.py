"""The errors that lowhawk raises on purpose."""

import importlib.util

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
