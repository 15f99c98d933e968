"""XML, JSON and TOML files, parsed or refused."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowhawk.errors import LowhawkError
from lowhawk.files import open_within, read_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_JSON_MB, MAX_XML_MB, _MAX_TOML_MB = 1000, 200, 1
_RESULT_LINE = re.compile(r'\s*\{[^{}\n]*?"bbox"[^{}\n]{0,2000}\}[ \r]*\n')


def read_json(path: Path) -> Any:
    """JSON lines are read as the list of them, if the file's name says so or they are results."""
    content = read_bytes(path, MAX_JSON_MB)
    try:
        text = content.decode(json.detect_encoding(content), "surrogatepass")
        if path.suffix.lower() == ".jsonl" or _RESULT_LINE.match(text):
            lines = (line + "," * bool(line.strip()) for line in text.split("\n"))  # Errors keep their line numbers.
            text = "[" + "\n".join(lines).rstrip().rstrip(",") + "]"
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            raise LowhawkError(
                f"{path}: holds several JSON values ({error}), as .odgt does. Convert it to COCO."
            ) from error
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise LowhawkError(f"{path}: is not valid JSON ({cause}). Repair it, or export it again.") from error


def read_toml(path: Path) -> dict[str, Any]:
    import msgspec.toml

    try:
        return dict(msgspec.toml.decode(read_bytes(path, _MAX_TOML_MB).decode("utf-8-sig")))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise LowhawkError(f"{path}: is not valid TOML ({error}). Repair it, and save it as UTF-8.") from error


def read_xml(path: Path) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    from xml.etree.ElementTree import fromstring
    from xml.parsers import expat

    def refuse(*_: object) -> None:
        raise LowhawkError(f"{path}: declares XML entities, which are not read. Remove its DOCTYPE.")

    content = read_bytes(path, MAX_XML_MB).lstrip()
    # A first pass that builds nothing stops at an entity's declaration, before any use could expand it.
    guard = expat.ParserCreate()
    guard.EntityDeclHandler = refuse
    try:
        guard.Parse(content, True)
        root = fromstring(content)
    except (expat.ExpatError, SyntaxError, ValueError, LookupError) as error:
        raise LowhawkError(f"{path}: is not valid XML ({error}). Repair it, and save it as UTF-8.") from error
    for element in root.iter():
        if not element.tag.islower() or "}" in element.tag:
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


def xml_bytes(root: Element) -> bytes:
    from xml.etree.ElementTree import indent, tostring

    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def first_bytes(path: Path) -> bytes:
    """Enough of a file's start to tell its format, as if it were ASCII."""
    with open_within(path, MAX_JSON_MB) as file:
        return file.read(1 << 16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
