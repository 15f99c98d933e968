"""The manual's pages, and what their examples take for granted."""

import re
import shutil
from pathlib import Path

from helpers import mot, write
from test_oracle import scene

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *names):
    pages = [page for page in PAGES if not names or page.stem in names]
    return [code for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]


def folders_that_the_docs_name(flight, folder):
    for name in ("my-frames", "my-test-frames", "more-videos"):
        shutil.copytree(flight, folder / name)
    truth, found = scene(0, 12, 60, 400)
    scenes = "".join(f"p{at}.jpg,{at % 5}\n" for at in range(1, 14))
    write(folder, {"truth.json": truth, "a.json": found, "b.json": found[::2], "scenes.csv": scenes})
    walk = mot([(200, y) for y in range(60, 140, 4)])
    write(folder, {"scene.toml": "[lines.door]\npoints = [[0, 100], [640, 100]]", "boxes.txt": walk})
