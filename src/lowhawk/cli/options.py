"""Arguments and options that several commands share. Each has the name of the function's argument that it sets."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from lowhawk.errors import LowhawkError

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
MODEL_HELP = "a model file, or a bundled model's name: aerial."
RULES_HELP = "dac2018-gpu, dac2018-fpga to dac2022-fpga, or a TOML file."
FORMATS = "COCO, VOC, YOLO, CVAT, LabelMe, Open Images, MOT or plain text"

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
backend = click.option("--backend", default="auto", help="openvino, onnxruntime, or auto for the faster here.")
threads = click.option("--threads", type=int, help="Worker threads.  [default: one for each core]")
report = click.option("--report", type=PATH, help="An offline HTML report to write.")
meter = click.option(
    "--meter", default="auto", help="A sensor that `lowhawk doctor` lists, a meter's CSV log, command:PROGRAM, or none."
)
categories = click.option("--categories", type=PATH, help="A CSV file of each picture's or video's category.")
whole_groups = click.option("--groups", help="Keep these on one side: folders, or a CSV file of picture and group.")


def reading(command: Command) -> Command:
    """How to read labels and results."""
    for option in reversed(_READING):
        command = option(command)
    return command


def _renames(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if not re.fullmatch(".+=.+", pair)]:
        raise LowhawkError(f"--rename is {wrong[0]!r}. Write it as OLD=NEW, such as pedestrian=person.")
    return {old: new for pair in pairs for old, _, new in [pair.rpartition("=")]}


def _size(_context: object, _option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,6})[xX,]([1-9]\d{0,6})", text.strip())):
        raise LowhawkError(f"--image-size is {text!r}. Write it as width x height, such as 640x360.")
    return int(sides[1]), int(sides[2])


_READING = (
    click.option("--names", type=PATH, help="Names for class numbers: one to a line from 0, or a data.yaml."),
    click.option("--class", "classes", multiple=True, help="Take only this class. May be repeated."),
    click.option(
        "--rename", multiple=True, callback=_renames, metavar="OLD=NEW", help="Rename a class. May be repeated."
    ),
    click.option("--box-format", help="For text files: xywh or xyxy in pixels, or yolo."),
    click.option("--score-column", help="For text files: second or last."),
    click.option("--images", type=PATH, help="The pictures' folder, if it is not near the labels."),
    click.option("--image-size", callback=_size, metavar="WxH", help="The size of pictures that labels give none for."),
    click.option("--split", help="Take only this split, such as val, or the pictures that this file lists."),
)
