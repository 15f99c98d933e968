"""URLs for jobs that work on local files: inputs are copied to the cache first, and outputs are sent at the end."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from lowhawk.cache import cache_path
from lowhawk.cluster.places import Local, is_url, place_of
from lowhawk.errors import LimitError, LowhawkError
from lowhawk.progress import SILENT, Progress

if TYPE_CHECKING:
    from lowhawk.cluster.urls import Remote

Given = ParamSpec("Given")
Summary = TypeVar("Summary")
_STATE = ".checkpoint", ".search", ".part"


def with_urls(
    inputs: Sequence[str], outputs: Mapping[str, str | None]
) -> Callable[[Callable[Given, Summary]], Callable[Given, Summary]]:
    """Lets these arguments be URLs. An output has its suffix, or None for a new folder. Files beside it go too.

    What a job keeps for `resume` stays in the cache.
    """

    def wrap(job: Callable[Given, Summary]) -> Callable[Given, Summary]:
        @functools.wraps(job)
        def staged(*arguments: Given.args, **named: Given.kwargs) -> Summary:
            call = inspect.signature(job).bind(*arguments, **named)
            given, due = call.arguments, dict[Path, "Remote"]()
            for name in (name for name in outputs if is_url(given.get(name))):
                given[name] = _stand_in(place_of(given[name]), outputs[name], due)
            for name in (name for name in inputs if name in given):
                own, progress = given[name], given.get("progress", SILENT)
                is_several = isinstance(own, list | tuple)
                given[name] = [_mirror(each, progress) for each in own] if is_several else _mirror(own, progress)
            try:
                return _delivered(job(*call.args, **call.kwargs), due)
            except LimitError as error:
                error.summary = _delivered(error.summary, due)
                raise

        return staged

    return wrap


def _mirror(given: Any, progress: Progress) -> Any:
    """Files that are here from an earlier run are kept, unless anything at the URL has changed."""
    if not is_url(given):
        return given
    if isinstance(place := place_of(given), Local):
        return place.path
    root, listing = place.listed()
    entries, home = sorted(listing), cache_path("mirrors", str(place))
    folder = home / cache_path("", entries).name / (root.name or "files")
    for earlier in (own for own in home.glob("*") if own != folder.parent):
        shutil.rmtree(earlier, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    missing = {own.name: folder / own.name for own in entries if not (folder / own.name).exists()}
    for count, _ in enumerate(root.fetch(missing), 1):
        progress.update("Fetching", count, len(missing))
    return folder if root == place else folder / place.name


def _stand_in(place: Local | Remote, suffix: str | None, due: dict[Path, Remote]) -> Path:
    if isinstance(place, Local):
        return place.path
    folder = cache_path("outputs", str(place))
    if suffix:
        place.check_output(suffix)
    elif place.names():
        raise LowhawkError(f"{place}: is there already, and is no empty folder. Choose a new one.")
    due[folder] = place.parent
    return folder / place.name


def _delivered(summary: Summary, due: Mapping[Path, Remote]) -> Summary:
    """With URLs in place of the paths that stood in for them."""
    if not due:
        return summary
    for folder, place in due.items():
        for top in (own for own in sorted(folder.glob("*")) if not own.name.endswith(_STATE)):
            for path in [top] if top.is_file() else (own for own in top.rglob("*") if own.is_file()):
                try:
                    place.child(path.relative_to(folder).as_posix()).put(path)
                except LowhawkError as error:
                    raise LowhawkError(f"{error} The results are kept in {folder}.") from error
            shutil.rmtree(top) if top.is_dir() else top.unlink()
    own: Any = summary
    paths = {
        field.name: value for field in dataclasses.fields(own) if isinstance(value := getattr(own, field.name), Path)
    }
    urls = {name: str(due[path.parent].child(path.name)) for name, path in paths.items() if path.parent in due}
    return dataclasses.replace(own, **urls)  # type: ignore[no-any-return]
