import re
import subprocess
import sys

import pytest
from helpers import write
from manual import PAGES, ROOT, blocks, folders_that_the_docs_name

import lowhawk
from lowhawk.people.scene import read_scene


@pytest.fixture(autouse=True)
def _folders(flight, tmp_path, monkeypatch):
    folders_that_the_docs_name(flight, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: str(len(code)))
def test_python_examples_run(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


def test_the_manual_builds_with_every_command_and_public_name(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path / "site"], cwd=ROOT, check=True)
    assert "--shard-size" in (tmp_path / "site/commands.html").read_text()
    reference = (tmp_path / "site/api.html").read_text()
    assert not [name for name in lowhawk.__all__ if f'id="lowhawk.{name}"' not in reference]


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
