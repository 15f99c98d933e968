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
PLACE = click.Path(readable=False)
"""A path or a URL, whose two slashes a `Path` would make one."""
MODEL_HELP = (
    "an ONNX or TFLite file, hf:NAME, a hub model's or an accelerator's folder, "
    "or one of aerial, aerial-fpga, thermal and people."
)
RULES_HELP = "dac2018-gpu, dac2018-fpga to dac2022-fpga, or a TOML file."
FORMATS = "COCO, VOC, YOLO, CVAT, LabelMe, Open Images, MOT or plain text"

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_backend = click.option(
    "--backend",
    default="auto",
    help="openvino, onnxruntime or torch, with any :DEVICE, or auto for the faster here. "
    "For an accelerator: board, verilator or numpy.",
)
_threads = click.option("--threads", type=int, help="Worker threads.  [default: one for each core]")
report = click.option("--report", type=PATH, help="An offline HTML report to write.")
meter = click.option(
    "--meter", default="auto", help="A sensor that `lowhawk doctor` lists, a meter's CSV log, command:PROGRAM, or none."
)
categories = click.option("--categories", type=PATH, help="A CSV file of each picture's or video's category.")
whole_groups = click.option("--groups", help="Keep these on one side: folders, or a CSV file of picture and group.")


def several(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _renames(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if not re.fullmatch(".+=.+", pair)]:
        raise LowhawkError(f"--rename is {wrong[0]!r}. Write it as OLD=NEW, such as pedestrian=person.")
    return {old: new for pair in pairs for old, _, new in [pair.rpartition("=")]}


def _size(_context: object, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,6})[xX,]([1-9]\d{0,6})", text.strip())):
        raise LowhawkError(f"{option.opts[0]} is {text!r}. Write it as width x height, such as 640x360.")
    return int(sides[1]), int(sides[2])


only = click.option("--class", "classes", multiple=True, help="Take only this class. May be repeated.")
ignore = click.option("--ignore-class", "ignore_classes", multiple=True, help="Nothing counts in boxes of this class.")
label_names = click.option(
    "--names", type=PATH, help="Names for class numbers: one to a line from 0, a data.yaml, or coco."
)
_rename = click.option(
    "--rename", multiple=True, callback=_renames, metavar="OLD=NEW", help="Rename a class. May be repeated."
)
_images = click.option("--images", type=PATH, help="The pictures' folder, if it is not near the labels.")
_split = click.option("--split", help="Take only this split, such as val, or the pictures that this file lists.")

selection = several(only, ignore, _rename, _images, _split)
reading = several(
    label_names,
    only,
    _rename,
    click.option("--box-format", help="For text files: xywh or xyxy in pixels, or yolo."),
    click.option("--score-column", help="For text files: second or last."),
    _images,
    click.option("--image-size", callback=_size, metavar="WxH", help="The size of pictures that labels give none for."),
    _split,
)
model = several(
    click.option("--tile", metavar="PIXELS", help="Also run on tiles of this side, or auto, to find small objects."),
    click.option(
        "--family",
        help="For another maker's file that doesn't tell its own: "
        "yolov5, yolov8, yolo11, yolo26, yolox, fastestdet, or FILE.py:Class.",
    ),
    click.option("--names", help="For such a file: its classes, one to a line or as a data.yaml, or coco."),
)
detecting = several(
    click.option("--motion-gate", is_flag=True, help="For a fixed camera: don't run the model while nothing moves."),
    model,
    click.option("--device", help="cpu, cuda, cuda:N, or auto for CUDA where there is a way.  [default: cpu]"),
    _backend,
    click.option(
        "--precision",
        default="auto",
        help="The model's own, such as int8, or float, or auto. On a GPU, float16 too.",
    ),
    _threads,
)
running = several(
    click.option("--lock/--no-lock", default=None, help="Follow one target from frame to frame.  [default: in video]"),
    detecting,
    click.option("--tail", metavar="BACKEND[:DEVICE]", help="Run the last layers there, such as on openvino:GPU."),
    click.option("--tail-layers", type=int, help="How many convolutions that is.  [default: the model's own]"),
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run on Ray: the head's HOST:PORT, auto, or local to start one."
)
out_model = click.option("--out", type=PLACE, required=True, help="The .onnx file to write.")
recipe = click.option("--recipe", help="One that `lowhawk recipes` lists, or a TOML file.  [default: by the labels]")
training_device = click.option(
    "--device", default="auto", help="cpu, cuda, cuda:N, or auto for CUDA where there is one."
)
credit = click.option(
    "--credit", "credits", multiple=True, help="A data source and its terms, to store. May be repeated."
)
training = several(
    out_model,
    click.option("--minutes", type=float, help="Time for the whole job.  [default: 25, or none with --steps]"),
    click.option("--steps", type=int, help="A number of steps, for a run that can be repeated exactly."),
    click.option("--from", "start_from", help="One of lowhawk's models to start from."),
    click.option("--size", callback=_size, metavar="WxH", help="The network's input.  [default: to suit the data]"),
    click.option("--seed", type=int, help="Sets the split, weights and augmentation.  [default: 0]"),
    click.option("--validation", type=float, help="The share of frames kept to measure on.  [default: 0.1]"),
    training_device,
    click.option("--resume", is_flag=True, help="Go on from the checkpoint beside --out."),
    credit,
)
tuning = several(
    click.option("--min-fps", type=float, help="The least frames per second on this machine, from file to box."),
    click.option("--max-joules", type=float, help="The most energy for each frame. It needs a sensor."),
    click.option("--max-mb", type=float, help="The largest file, in megabytes."),
    click.option("--report", type=PLACE, help="An offline HTML report to write."),
    click.option("--steps", type=int, help="Steps for each candidate, in place of a share of the time."),
    click.option("--validation", type=float, default=0.2, help="The share of frames to compare candidates on."),
    click.option("--seed", type=int, default=0, help="Sets the split, the weights and the augmentation."),
    meter,
    _threads,
    training_device,
    credit,
    selection,
    label_names,
    as_json,
)
