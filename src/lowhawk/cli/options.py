"""Options that several commands share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from lowhawk.errors import LowhawkError

MODEL_HELP = "A model file, or a bundled model's name: aerial."
LABELS_HELP = "Labels: COCO, VOC, YOLO, CVAT, LabelMe, Open Images, MOT or plain text."
DATA_HELP = "Labelled pictures or videos, in any format that `evaluate` reads."

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Backend = Annotated[str, typer.Option(help="openvino, onnxruntime, or auto for the faster on this machine.")]
Threads = Annotated[int | None, typer.Option(help="Worker threads.  [default: one for each core]")]

Names = Annotated[Path | None, typer.Option(help="Names for class numbers: one to a line from 0, or a data.yaml.")]
Classes = Annotated[list[str] | None, typer.Option("--class", help="Take only this class. May be repeated.")]
Rename = Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a class. May be repeated.")]
BoxFormat = Annotated[str | None, typer.Option(help="For text files: xywh or xyxy in pixels, or yolo.")]
ScoreColumn = Annotated[str | None, typer.Option(help="For text files: second or last.")]
Images = Annotated[Path | None, typer.Option(help="The pictures' folder, if it is not near the labels.")]
ImageSize = Annotated[str | None, typer.Option(metavar="WxH", help="The size of pictures that labels give none for.")]
Split = Annotated[str | None, typer.Option(help="Take only this split, such as val, or the pictures in this list.")]


def renames(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if not re.fullmatch(".+=.+", pair)]:
        raise LowhawkError(f"--rename is {wrong[0]!r}. Write it as OLD=NEW, such as pedestrian=person.")
    return {old: new for pair in pairs or () for old, _, new in [pair.rpartition("=")]}


def size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,6})[xX,]([1-9]\d{0,6})", text.strip())):
        raise LowhawkError(f"--image-size is {text!r}. Write it as width x height, such as 640x360.")
    return int(sides[1]), int(sides[2])
