"""Serving the live page, on a thread."""

from __future__ import annotations

import base64
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import simplejpeg
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from lowhawk.errors import LowhawkError
from lowhawk.media.pictures import shrink
from lowhawk.pages.page import render
from lowhawk.people.drawing import blur
from lowhawk.people.page import guard
from lowhawk.people.page.board import Board, Snapshot
from lowhawk.people.page.editing import Drawn, SceneFile, Shape
from lowhawk.people.page.figures import Figures, extent
from lowhawk.people.page.gauges import Gauges, Power
from lowhawk.people.site import BREAK_SECONDS
from lowhawk.people.store import opened
from lowhawk.progress import Progress

_HERE = Path(__file__).parent
_MOST_BODY_BYTES, _WIDEST_PICTURE = 500_000, 1280


class LivePage(ExitStack):
    """It takes its address at once, so that a bad one is refused before any work, and serves from `start` on."""

    def __init__(self, listen: str | None, token: str | None, scene: Path, blurs: bool, meter: str) -> None:
        super().__init__()
        self._token, self._file, self._blurs = token, SceneFile(scene), blurs
        with ExitStack() as stack:
            self._socket = stack.enter_context(guard.listening_socket(listen, token))
            self._power = stack.enter_context(closing(Power(meter)))
            self.push(stack.pop_all())

    def start(self, board: Board, figures: Figures, database: Path, progress: Progress, *, is_live: bool) -> None:
        self._board, self._figures, self._database, self._is_live = board, figures, database, is_live
        app = FastAPI(openapi_url=None)
        app.middleware("http")(self._guard)
        app.get("/")(lambda: Response(render(_HERE / "live.html"), media_type="text/html"))
        app.get("/live.js")(lambda: Response((_HERE / "live.js").read_bytes(), media_type="text/javascript"))
        app.get("/cameras/{number}")(self._state)
        app.put("/cameras/{number}/scene")(self._save)
        if board.restart:
            app.post("/restart")(lambda: setattr(board.restart, "is_wanted", True))
        app.get("/figures")(self._fragment)
        app.get("/metrics")(self._metrics)
        options: dict[str, Any] = {"lifespan": "off", "proxy_headers": False, "ws": "none", "limit_concurrency": 100}
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2, **options)
        )
        thread = threading.Thread(target=server.run, args=([self._socket],), name="lowhawk-page", daemon=True)
        thread.start()
        self.callback(thread.join, 5)
        self.callback(setattr, server, "should_exit", True)
        host, port = self._socket.getsockname()[:2]
        progress.note(f"The page is at http://{f'[{host}]' if ':' in host else host}:{port}/")

    async def _guard(self, request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = guard.refusal(request.method, request.scope["path"], request.headers, self._token)
        if (
            not refused
            and request.method != "GET"
            and int(request.headers.get("content-length", 10**9)) > _MOST_BODY_BYTES
        ):
            refused = 413, f"A scene may have {_MOST_BODY_BYTES:,} bytes."
        try:
            response = Response(refused[1], refused[0], media_type="text/plain") if refused else await serve(request)
        except (LowhawkError, msgspec.DecodeError) as error:
            response = Response(str(error), 400, media_type="text/plain")
        response.headers.update(guard.HEADERS)
        return response

    def _camera(self, number: int) -> str:
        if not 0 <= number < len(names := list(self._board.snapshots)):
            raise HTTPException(404)
        return names[number]

    def _state(self, number: int) -> Response:
        board, camera = self._board, self._camera(number)
        snapshot, analytics = board.snapshots[camera], board.site.analytics[camera]
        own_size = _size(snapshot)
        scale = analytics.scale(own_size) or 1
        return _json(
            {
                "cameras": [{"name": name, "is_up": board.is_up(name)} for name in board.snapshots],
                "is_live": self._is_live,
                "has_ended": board.has_ended,
                "can_restart": board.restart is not None,
                "fps": snapshot.fps,
                "watts": self._power.watts,
                "size": analytics.view.size or own_size or extent(analytics, [board.reach[camera]]),
                "picture": self._picture(snapshot),
                "people": [(own, np.multiply(corners, scale).round(1).tolist()) for own, corners in snapshot.people],
                "occupancy": snapshot.occupancy,
                "scene": self._drawn(camera),
            }
        )

    def _picture(self, snapshot: Snapshot) -> str | None:
        if (pixels := snapshot.pixels) is None:
            return None
        if self._blurs:
            blur(pixels := pixels.copy(), snapshot.private)
        jpeg = simplejpeg.encode_jpeg(shrink(pixels, _WIDEST_PICTURE), 80, colorsubsampling="420")
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"

    def _drawn(self, camera: str) -> Drawn:
        revision, view = self._file.revision, self._board.site.analytics[camera].view  # In this order.
        return Drawn(
            revision,
            [Shape(name, name, list(own.points)) for name, own in view.lines.items()],
            [Shape(name, name, list(own.polygon)) for name, own in view.zones.items()],
            *((list(view.ground.pixels), list(view.ground.metres)) if view.ground else ([], [])),
        )

    async def _save(self, number: int, request: Request) -> Response:
        camera, drawn = self._camera(number), msgspec.json.decode(await request.body(), type=Drawn)
        size = _size(self._board.snapshots[camera])
        await run_in_threadpool(self._file.save, camera, drawn, size, self._board.change)
        return _json(self._drawn(camera))

    def _fragment(self, seconds: int = 3600) -> Response:
        board, now = self._board, time.time() - BREAK_SECONDS  # What is newer has not settled, and is no gap.
        visits = [visit for camera, own in board.snapshots.items() if board.is_up(camera) for visit in own.visits]
        period = (now - min(max(seconds, 60), 10**7), now) if self._is_live else None
        with opened(self._database) as connection:
            return Response(self._figures.fragment(connection, period, visits), media_type="text/html")

    def _metrics(self) -> Response:
        with opened(self._database) as connection:
            text = Gauges(self._board, connection, self._figures.runs, self._power.watts).text()
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


def _size(snapshot: Snapshot) -> tuple[int, int] | None:
    return None if snapshot.pixels is None else (snapshot.pixels.shape[1], len(snapshot.pixels))


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
