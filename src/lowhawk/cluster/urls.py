"""Files at fsspec URLs. Each machine reaches them with its own credentials, as fsspec finds them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import fsspec

from lowhawk.cluster.places import Entry
from lowhawk.errors import LowhawkError, without_secrets
from lowhawk.files import check_suffix
from lowhawk.media.listing import is_visible
from lowhawk.workers import ordered_map

_STAMPS = "size", "ETag", "etag", "generation", "mtime", "LastModified", "updated", "last_modified"
_TRANSFERS = 16


@dataclass(frozen=True, slots=True)
class Remote:
    """As `Local`. `inner` is its path in the file system of `url`, which itself leads to `root`."""

    url: str = field(repr=False)
    root: str
    inner: str

    @classmethod
    def of(cls, url: str) -> Remote:
        with _reaching(without_secrets(url), "opened"):
            files, root = fsspec.core.url_to_fs(url)
        if files.async_impl and "@" in root.partition("/")[0]:
            raise LowhawkError(
                f"{without_secrets(url)}: has a login, which this store takes from the environment. Leave it out."
            )
        if files.async_impl and not root.strip("/"):  # As from a variable that is not set.
            raise LowhawkError(f"{url}: names no bucket. Give one.")
        return cls(url, root.rstrip("/"), root.rstrip("/"))

    def __str__(self) -> str:
        first, chain, rest = self.url.partition("::")
        return (
            without_secrets(first.rstrip("/").removesuffix(self.root.lstrip("/")))
            + self.inner.lstrip("/")
            + chain
            + without_secrets(rest)
        )

    @property
    def name(self) -> str:
        return self.inner.rpartition("/")[2]

    @property
    def parent(self) -> Remote:
        return replace(self, inner=self.inner.rpartition("/")[0])

    def child(self, name: str) -> Remote:
        return replace(self, inner=f"{self.inner}/{name}" if self.inner else name)

    def beside(self, suffix: str) -> Remote:
        return replace(self, inner=self.inner + suffix)

    def listed(self) -> tuple[Remote, Iterator[Entry]]:
        with self._reached("listed") as files:
            info = files.info(self.inner)
        if info["type"] == "directory":
            return self, self._walk("")
        return self.parent, iter([Entry(self.name, _stamp(info))])

    def names(self) -> set[str]:
        with self._reached("listed") as files:
            try:
                return {own.rpartition("/")[2] for own in files.ls(self.inner, detail=False)}
            except FileNotFoundError:
                return set()

    def read(self) -> bytes:
        with self._reached("read") as files:
            return bytes(files.cat_file(self.inner))

    def write(self, content: bytes) -> None:
        with self._reached("written") as files:
            self._make_folder(files)
            files.pipe_file(self.inner, content)

    def put(self, path: Path) -> None:
        with self._reached("written") as files:
            self._make_folder(files)
            files.put_file(str(path), self.inner)

    def fetch(self, copies: Mapping[str, Path]) -> Iterator[str]:
        """Copy the files under it with these names, each whole or not at all, and give each name when it is done."""

        def copy(name: str) -> str:
            path, own = copies[name], self.child(name)
            with _reaching(own, "fetched"):
                path.parent.mkdir(parents=True, exist_ok=True)
                files.get_file(own.inner, str(partial := path.with_name(f".{os.urandom(6).hex()}.part")))
                partial.replace(path)
            return name

        with self._reached("fetched") as files:
            threads = _TRANSFERS if files.async_impl else 1  # The others may share one connection or open file.
        return ordered_map(copy, copies, threads, is_slow=True)

    def check_output(self, suffix: str) -> None:
        check_suffix(self, Path(self.name), suffix)
        (probe := self.beside(f".{os.urandom(6).hex()}.part")).write(b"")
        probe.remove()

    @contextmanager
    def as_output(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="lowhawk-") as folder:
            yield (path := Path(folder, self.name))
            self.put(path)

    def remove(self) -> None:
        with self._reached("removed") as files:
            if files.isfile(self.inner):
                files.rm_file(self.inner)
            elif not files.async_impl and files.isdir(self.inner) and not files.ls(self.inner):
                files.rmdir(self.inner)

    def _walk(self, prefix: str) -> Iterator[Entry]:
        with self._reached("listed") as files:
            listing = files.ls(self.inner, detail=True)
        for info in listing:
            inner = info["name"].rstrip("/")
            if inner != self.inner and (name := inner.rpartition("/")[2]) and is_visible(name):
                is_folder = info["type"] == "directory"
                yield from (
                    self.child(name)._walk(f"{prefix}{name}/") if is_folder else [Entry(prefix + name, _stamp(info))]
                )

    def _make_folder(self, files: Any) -> None:
        if not files.async_impl:  # Object stores have no folders, and would make a bucket of a mistyped name.
            files.makedirs(self.parent.inner, exist_ok=True)

    @contextmanager
    def _reached(self, verb: str) -> Iterator[Any]:
        with _reaching(self, verb):
            files = fsspec.core.url_to_fs(self.url)[0]
            files.invalidate_cache()  # It would keep every listing, and answer from old ones.
            yield files


def _stamp(info: Mapping[str, Any]) -> str:
    return " ".join(str(info[key]) for key in _STAMPS if key in info)


@contextmanager
def _reaching(place: object, verb: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise LowhawkError(f"{place}: can't be {verb}, as there is no such file or bucket. Check the URL.") from error
    except Exception as error:  # The stores' errors share no narrower base.
        cause = without_secrets(" ".join(str(error).split())[:300]).rstrip(".") or type(error).__name__
        remedy = (
            "Install that"
            if isinstance(error, ImportError)
            else "Check the address, the credentials, and that the store allows that"
        )
        raise LowhawkError(f"{place}: can't be {verb} ({cause}). {remedy}.") from error
