import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import mot, write
from test_oracle import scene

import lowhawk
from lowhawk.people.scene import read_scene

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *names):
    pages = [page for page in PAGES if not names or page.stem in names]
    return [code for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]


@pytest.fixture(autouse=True)
def _folders_that_the_docs_name(flight, tmp_path, monkeypatch):
    for name in ("my-frames", "my-test-frames", "more-videos"):
        shutil.copytree(flight, tmp_path / name)
    truth, found = scene(0, 12, 60, 400)
    scenes = "".join(f"p{at}.jpg,{at % 5}\n" for at in range(1, 14))
    write(tmp_path, {"truth.json": truth, "a.json": found, "b.json": found[::2], "scenes.csv": scenes})
    walk = mot([(200, y) for y in range(60, 140, 4)])
    write(tmp_path, {"scene.toml": "[lines.door]\npoints = [[0, 100], [640, 100]]", "boxes.txt": walk})
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: str(len(code)))
def test_python_examples_run(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


def _shortened(command):
    return command.replace("--minutes 25", "--steps 1").replace("--minutes 60", "--steps 1 --trials 1")


@pytest.mark.usefixtures("_sandbox")
def test_command_examples_run(cli):
    commands = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("lowhawk ")]
    assert len(commands) > 5
    for command in commands:
        done = cli(*shlex.split(_shortened(command), comments=True)[1:])
        assert done.returncode == 0, (command, done.stderr)


@pytest.mark.usefixtures("_sandbox")
def test_the_example_entry_and_rules_work(tmp_path):
    write(tmp_path, {"main.py": blocks("py")[0], "rules.toml": blocks("toml", "hosting", "ranking")[0]})
    assert lowhawk.check_entry("main.py", "my-frames", "rules.toml").missed == 0


@pytest.mark.parametrize("scene", blocks("toml", "scene", "events"), ids=range(3))
def test_the_example_scenes_are_sound(tmp_path, scene):
    own = read_scene(write(tmp_path, {"s.toml": scene}) / "s.toml")
    assert own.lines or own.cameras or own.alerts.webhook


@pytest.mark.parametrize("recipe", blocks("toml", "recipes"), ids=range(2))
def test_the_example_recipes_train(tmp_path, recipe):
    assert lowhawk.train("my-frames", "m.onnx", recipe=write(tmp_path, {"r.toml": recipe}) / "r.toml", steps=1).macs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
