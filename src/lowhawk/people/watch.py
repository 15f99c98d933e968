"""`watch`: from cameras or recordings to counts, visits and alerts."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import msgspec

from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike, check_output, optional_path, sha256
from lowhawk.pages.page import without_folders
from lowhawk.people.copies import Copies
from lowhawk.people.events import Event
from lowhawk.people.looking import Looking
from lowhawk.people.loops import Loop
from lowhawk.people.outbox import Sender
from lowhawk.people.page.board import Board, Restart
from lowhawk.people.page.figures import Figures
from lowhawk.people.preparing import aim_at_people, digest, start_time, starting_score
from lowhawk.people.recorder import Recorder
from lowhawk.people.replay import Replay
from lowhawk.people.scene import Alerts, Scene, find_time_zone, read_scene
from lowhawk.people.site import Site
from lowhawk.people.sources import find_sources
from lowhawk.people.store import Store, opened, sole_writer
from lowhawk.people.summary import WatchSummary, scope, summarise
from lowhawk.progress import SILENT, Progress
from lowhawk.runtime.detector import Detector, Names
from lowhawk.runtime.foreign.choosing import Family
from lowhawk.skips import Skips


def watch(
    source: PathLike | int | None = None,
    *,
    scene: PathLike,
    model: PathLike | None = None,
    detections: PathLike | None = None,
    fps: float | None = None,
    start: str | datetime | None = None,
    seconds: float | None = None,
    db: PathLike | None = None,
    tracks: PathLike | None = None,
    draw: PathLike | None = None,
    blur: bool = False,
    report: PathLike | None = None,
    serve: bool = False,
    listen: str | None = None,
    token: str | None = None,
    meter: str = "auto",
    min_score: float | None = None,
    classes: Sequence[str] = (),
    motion_gate: bool = False,
    tile: int | str | None = None,
    family: Family | None = None,
    names: Names | None = None,
    device: str | None = None,
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    on_event: Callable[[Event], None] | None = None,
    stop: threading.Event | None = None,
    progress: Progress = SILENT,
) -> WatchSummary:
    """Track people, and count and watch them as the scene file says.

    Args:
        source: A video, a folder of its frames, a URL or a camera. A scene with `cameras` names its own.
        detections: A MOT file, in place of a model. Ids of -1 are tracked, and others are used as they are.
        fps: The frames in a second, in place of a video's own times. For a live source it is the most to look at.
        start: When a recording began, such as 2027-01-04T09:00, in the scene's time zone unless it gives its own.
        seconds: Stop after this much.
        db: The event database. A live run, or one with alerts, has one beside the scene by default.
        tracks: A MOT file to write, and `draw` an .mp4 file. For several cameras each is a folder.
        blur: Blur people in `draw` and on the page.
        serve: Serve the live page and the metrics at `listen`: PORT or HOST:PORT. Off loopback it needs `token`.
        min_score: The least score that starts a track. The default is the model's own, or 0.5 for `detections`.
        on_event: Hears of each event as it happens.
        stop: Setting it ends the run, as Ctrl-C does.

    The other options are those of `Detector` and `detect`.
    """
    arguments = dict(locals())
    began, scene_path, serve = time.perf_counter(), Path(scene), serve or listen is not None
    for option, value in (("--fps", fps), ("--seconds", seconds)):
        if value is not None and not 1e-3 <= value < (1e4 if option == "--fps" else math.inf):
            raise LowhawkError(f"{option} is {value:g}. Give a number from 0.001{' to 10,000' * (option == '--fps')}.")
    plan = Scene() if serve and not scene_path.exists() else read_scene(scene_path)
    sources = find_sources(plan, scene_path, source, detections, fps)
    is_live, inputs = sources[0].address is not None, [scene_path, *(path for own in sources for path in own.paths)]
    origin = start_time(start, plan, scene_path, is_live)
    if report:
        check_output(Path(report), ".html", inputs)
    if blur and not (draw or serve):
        raise LowhawkError("--blur is for --draw and --serve, without which no picture is shown or stored. Add one.")
    urls = plan.alerts.urls
    database = optional_path(db) or (scene_path.with_suffix(".db") if is_live or urls else None)
    if database:
        check_output(database, database.suffix.lower(), inputs)

    with ExitStack() as stack:
        copies = stack.enter_context(Copies(sources, optional_path(tracks), optional_path(draw), blur))
        page = None
        if serve:
            from lowhawk.people.page.server import LivePage

            page = stack.enter_context(LivePage(listen, token, scene_path, blur, meter))
        replays = {
            own.camera: stack.enter_context(closing(Replay(own.detections))) for own in sources if own.detections
        }
        detector = None
        if len(replays) < len(sources):
            detector = Detector(
                model,
                min_score=min_score,
                classes=classes,
                tile=tile,
                family=family,
                names=names,
                device=device,
                backend=backend,
                precision=precision,
                threads=threads,
                progress=progress,
            )
            min_score = aim_at_people(detector, is_narrowed=bool(classes))
        elif model:
            raise LowhawkError("Both a model and detections were given. Leave out one of them.")
        min_score = starting_score(min_score, sources, replays)

        recording, settings = None, ""
        if database and not is_live:
            recording = digest([(own.camera, list(map(sha256, own.paths))) for own in sources])
            rules = msgspec.structs.replace(plan, alerts=Alerts(), keep_days=None)
            given = str(start), fps, seconds, min_score, classes, motion_gate, tile
            settings = digest((rules, given, detector and detector.path and sha256(detector.path)))
        path = database or Path(stack.enter_context(tempfile.TemporaryDirectory()), "events.db")
        with opened(path, creates=True):  # A file of another kind is refused before a lock is put beside it.
            stack.enter_context(sole_writer(path))
        connection = stack.enter_context(opened(path))
        store = Store(connection, path, plan.time_zone, recording, settings, origin)
        if store.stored_frames:
            progress.note(
                f"{path}: holds this recording up to frame {max(store.stored_frames.values()):,}, and keeps that."
            )
        site = Site(plan, min_score, max([store.next_track(), *(own.last_id + 1 for own in replays.values())]))
        senders = [Sender(path, name, url, progress) for name, url in urls.items()]
        with ExitStack() as sending:
            for sender in senders:
                sending.callback(sender.finish)
            recorder = Recorder(plan, site, store, senders, copies, on_event, is_live=is_live)
            looking = Looking(detector, motion_gate, bool(draw), serve, Skips(progress))
            again = Restart(stop) if page and not database else None  # A database keeps what it has counted.
            board = Board(site, recorder, again) if page else None
            loop = Loop(site, recorder, looking, board, seconds, again or stop or threading.Event(), progress)
            figures = Figures(site, scope(store), store.start is not None, find_time_zone(plan.time_zone))
            if page and board:
                page.start(board, figures, path, progress, is_live=is_live)
            end = loop.live(sources) if is_live else None
            if not is_live:
                loop.recordings(sources, replays, store.start or 0.0)
        copies.close()
        summary = summarise(
            site,
            store,
            recorder.frames,
            recorder.dropped,
            end,
            seconds=time.perf_counter() - began,
            database=database,
            skipped=looking.skips.messages,
        )
        if report:
            notes = [without_folders(note, inputs[:100]) for note in summary.skipped]
            figures.write_report(connection, Path(report), f"People in {scene_path.stem}", notes)
        if page and not (is_live or seconds):
            loop.linger()
    if again and again.is_wanted:
        del detector, looking, loop  # Or each restart would keep a model in memory.
        return watch(**arguments)
    return summary
