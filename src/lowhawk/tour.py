"""The demo: the main job from end to end, on footage that lowhawk draws itself."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from lowhawk.data.synthetic import draw_flight
from lowhawk.errors import LowhawkError, require_extra
from lowhawk.files import PathLike, check_output_folder, write_bytes
from lowhawk.measure.bench import bench
from lowhawk.measure.record import BenchRun
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detect import detect
from lowhawk.training.job import TrainSummary
from lowhawk.training.run import train

_TRAINING_FRAMES, _TEST_FRAMES = 300, 60
_NOTICE = b"`lowhawk demo` made these files. The footage is synthetic: a program drew it, with its labels.\n"


@dataclass(frozen=True, slots=True)
class DemoSummary:
    """What the demo left behind. `bench` is the model's run on a second flight, over other land."""

    folder: Path
    pictures: Path
    results: Path
    training: TrainSummary
    bench: BenchRun
    synthetic: bool = True


def demo(out: PathLike = "lowhawk-demo", *, minutes: float = 1.0, progress: Progress = SILENT) -> DemoSummary:
    """Draw two synthetic flights in `out`, train on one for `minutes`, then detect and score on the other."""
    require_extra("train")
    from lowhawk.training.checkpoint import checkpoint_path

    folder = Path(out)
    notice, training, test, model, results, pictures = made = [
        folder / name for name in ("SYNTHETIC.txt", "train", "test", "model.onnx", "results.json", "pictures")
    ]
    if not notice.exists() and (taken := [path for path in (*made, checkpoint_path(model)) if path.exists()]):
        raise LowhawkError(f"{taken[0]}: would be overwritten, and is not from an earlier demo. Choose another --out.")
    check_output_folder(folder)
    write_bytes(notice, _NOTICE)
    checkpoint_path(model).unlink(missing_ok=True)
    progress.update("Drawing two synthetic flights", 0, None)
    draw_flight(training, _TRAINING_FRAMES, seed=1)
    draw_flight(test, _TEST_FRAMES, seed=2)
    trained = train(training, model, minutes=minutes, credits=["Synthetic footage by lowhawk"], progress=progress)
    detect(test, model, results, draw=pictures, progress=progress)
    return DemoSummary(folder, pictures, results, trained, bench(model, test, progress=progress))
