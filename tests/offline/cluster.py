"""A Ray head with two worker nodes, and SeaweedFS for S3."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import lacking
from helpers import eventually, film, free_port

import lowhawk

pytestmark = pytest.mark.usefixtures("_only_loopback")
RAY = Path(sys.executable).with_name("ray")
HEAD = "127.0.0.1:6379"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(*command, log=subprocess.DEVNULL, **options):
    process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def settings():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "not-a-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A folder that the worker nodes can't see into."""
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module")
def nodes(settings, private, tmp_path_factory):
    """The head has no cores for tasks. Each worker has one, and a cache of its own."""
    joining = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}  # Without it, Ray allows no second node.
    with contextlib.ExitStack() as stack:

        def start(*options, inside=(), **added):
            log = (folder := tmp_path_factory.mktemp("node")) / "log"
            command = RAY, "start", "--block", "--disable-usage-stats", "--object-store-memory=100000000", *options
            environment = os.environ | added | {"LOWHAWK_CACHE": str(folder), "PYTHONUNBUFFERED": "1"}
            process = stack.enter_context(
                running(*inside, *command, env=environment, log=stack.enter_context(log.open("w")))
            )
            # Nodes that start together on one machine can pick the same socket.
            eventually(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None, 90)
            assert process.poll() is None, log.read_text()
            return process

        head = start("--head", "--num-cpus=0", "--include-dashboard=false")
        yield [head] + [
            start(
                *(f"--address={HEAD}", "--num-cpus=1", f"--node-ip-address=127.0.0.{at}"),
                *(f"--min-worker-port=2{at}000", f"--max-worker-port=2{at}999"),
                inside=("bwrap", "--dev-bind", "/", "/", "--tmpfs", private),
                **joining,
            )
            for at in (2, 3)
        ]


@pytest.fixture(scope="module")
def s3(settings, tmp_path_factory):
    import fsspec

    if not shutil.which("weed"):
        lacking("needs SeaweedFS on the PATH, such as conda-forge's package seaweedfs")
    options = (
        "-ip=127.0.0.1",
        "-s3",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.minFreeSpace=0",
    )
    with running("weed", "server", f"-dir={tmp_path_factory.mktemp('weed')}", *options):
        eventually(lambda: listens(8333), 90)
        (files := fsspec.filesystem("s3", use_listings_cache=False)).mkdir("bucket")
        yield files


@pytest.fixture(scope="module")
def mixed(flight, tmp_path_factory):
    """Pictures in folders, two videos and a damaged file, with names that are awkward in a URL."""
    folder = tmp_path_factory.mktemp("mixed")
    for name in ("a", "b [1]", "ü #?&/deep"):
        shutil.copytree(flight, folder / name)
    film(flight, folder / "a" / "5b.mp4")
    film(flight, folder / "z.mp4")
    (folder / "a" / "3.jpg").write_bytes(b"junk")
    return folder


@pytest.fixture(scope="module")
def many(flight, tmp_path_factory):
    """3,000 pictures, and the results for them on one machine."""
    folder = tmp_path_factory.mktemp("many")
    for number in range(3000):
        (folder / f"{number}.jpg").symlink_to(flight / f"{number % 12}.jpg")
    return folder, lowhawk.detect(folder, "aerial", folder.with_suffix(".json")).out.read_bytes()


def test_a_local_ray_stays_on_loopback_and_asks_no_cloud(cli, flight, tmp_path, monkeypatch):
    """Every Python process notes the addresses that it names. Nothing here has told Ray to keep quiet."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def hook(event, given):\n"
        "    place = {'socket.connect': 1, 'socket.bind': 1, 'socket.getaddrinfo': 0}.get(event)\n"
        "    if place is not None and (place == 0 or isinstance(given[1], tuple)):\n"
        f"        print(event, given[1][0] if place else given[0], file=open({str(tmp_path / 'named')!r}, 'a'))\n"
        "sys.addaudithook(hook)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    listening = (
        "import lowhawk.runtime.sharded as own\njoin = own._Run.do_the_rest\n"
        "def look(*given):\n    done = join(*given)\n"
        "    open('ports', 'w').write(open('/proc/net/tcp').read() + open('/proc/net/tcp6').read())\n    return done\n"
        "own._Run.do_the_rest = look"
    )
    done = cli("detect", flight, "--model", "aerial", "--out", "ray.json", "--cluster", "local", before=listening)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "ray.json").read_bytes() == lowhawk.detect(
        flight, "aerial", tmp_path / "a.json"
    ).out.read_bytes()
    named = [line.split(" ") for line in (tmp_path / "named").read_text().splitlines()]
    assert {host for event, host in named if event != "socket.bind"} <= {"127.0.0.1", "localhost", "::1"}
    rows = [line.split() for line in (tmp_path / "ports").read_text().splitlines()]
    hosts = {row[1].partition(":")[0][-8:] for row in rows if row[3] == "0A"}
    assert hosts == {"0100007F"}


def test_results_equal_one_machines(nodes, cli, mixed, private, tmp_path):
    model = shutil.copy(lowhawk.Detector("aerial").path, private / "own.onnx")
    alone = lowhawk.detect(mixed, model, tmp_path / "alone.json")
    done = cli("detect", mixed, "--model", model, "--out", "r.json", "--cluster", HEAD, "--shard-size", 5, "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["frames"], tuple(summary["skipped"])) == (1, 59, alone.skipped)
    assert summary["shards"] > 6
    assert (tmp_path / "r.json").read_bytes() == alone.out.read_bytes()
    assert not (tmp_path / "r.json.shards").exists()


def test_files_that_workers_cannot_see_are_an_error_and_not_skips(nodes, cli, flight, private, tmp_path):
    done = cli("detect", shutil.copytree(flight, private / "frames"), "--model", "aerial", "--cluster", HEAD)
    assert (done.returncode, "Mount it at that path on every node, or use a URL" in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_a_gpu_that_the_cluster_lacks_is_refused(nodes, cli, flight):
    done = cli("detect", flight, "--model", "aerial", "--cluster", HEAD, "--device", "cuda")
    assert (done.returncode, "The cluster has no GPU" in done.stderr) == (2, True)


def test_a_wrong_token_is_refused(nodes, cli, flight, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    done = cli("detect", flight, "--model", "aerial", "--cluster", HEAD)
    assert (done.returncode, f"The cluster at {HEAD} can't be joined" in done.stderr) == (2, True)
    assert "token" in done.stderr.lower()


def test_one_program_uses_one_cluster_after_another(nodes, flight, tmp_path):
    detect = f"lowhawk.detect({str(flight)!r}, 'aerial', 'r.json', cluster=own).frames"
    program = f"import lowhawk; print([{detect} for own in ({HEAD!r}, 'local', {HEAD!r})])"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"[12, 12, 12]\n"


def test_s3_in_and_out(nodes, s3, cli, mixed, tmp_path):
    for path in (own for own in mixed.rglob("*") if own.is_file()):
        s3.put_file(str(path), f"bucket/mixed/{path.relative_to(mixed)}")
    expected = lowhawk.detect(mixed, "aerial", tmp_path / "alone.json").out.read_bytes()
    for name, options in {"here": (), "there": ("--cluster", HEAD, "--shard-size", 20)}.items():
        done = cli(
            "detect", "s3://bucket/mixed", "--model", "aerial", "--out", f"s3://bucket/out/{name}.json", *options
        )
        assert "Skipped s3://bucket/mixed/a/3.jpg: is damaged" in done.stderr
        assert s3.cat_file(f"bucket/out/{name}.json") == expected
    assert s3.find("bucket/out") == ["bucket/out/here.json", "bucket/out/there.json"]


def test_s3_faults_are_named(s3, flight, tmp_path, cli, monkeypatch):
    with pytest.raises(lowhawk.LowhawkError, match="s3://bucket/nothing: can't be listed, as there is no such file"):
        lowhawk.detect("s3://bucket/nothing", "aerial", tmp_path / "r.json")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    done = cli("detect", flight, "--model", "aerial", "--out", "s3://bucket/r.json")
    assert (done.returncode, "Check the address, the credentials" in done.stderr) == (2, True)


def test_distill_labels_there_as_here(nodes, s3, cli, shapes, tmp_path, monkeypatch):
    teacher = Path(__file__).parent.parent / "stored" / "model-v2.onnx"
    s3.put(str(shapes), "bucket/shapes", recursive=True)
    options = "--teacher", teacher, "--steps", 2, "--frames", 20, "--sure", 0.1, "--device", "cpu", "--json"
    for cache, (footage, out, *rest) in enumerate(
        [(shapes, "."), ("s3://bucket/shapes", "s3://bucket/d", "--cluster", HEAD)]
    ):
        monkeypatch.setenv("LOWHAWK_CACHE", str(tmp_path / f"cache{cache}"))
        done = cli("distill", footage, "--out", f"{out}/m.onnx", "--labels", f"{out}/labels", *options, *rest)
        assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["model"] == "s3://bucket/d/m.onnx"
    assert json.loads(done.stdout)["boxes"] > 10
    (labels,) = (tmp_path / "labels").glob("*.json")
    assert s3.cat_file(f"bucket/d/labels/{labels.name}") == labels.read_bytes()
    assert s3.size("bucket/d/m.onnx") > 100_000


def test_search_trains_on_workers_that_lack_the_files(nodes, cli, flight, private, tmp_path):
    data = shutil.copytree(flight, private / "data")
    never_here = "import lowhawk.training.job\nlowhawk.training.job.Job.run = None"
    done = cli("search", data, "--trials", 2, "--steps", 3, "--cluster", HEAD, "--json", before=never_here)
    assert done.returncode == 0, done.stderr
    assert [own["outcome"] for own in json.loads(done.stdout)["trials"]] == ["trained", "trained", "final"]
    assert lowhawk.read_model(tmp_path / "searched.onnx").card.training.steps == 12


def detecting(folder, tmp_path):
    options = "--model", "aerial", "--out", tmp_path / "r.json", "--cluster", HEAD, "--shard-size", "40", "--json"
    return [sys.executable, "-m", "lowhawk", "detect", folder, *options]


def recorded(tmp_path):
    return {path: path.stat().st_mtime_ns for path in (tmp_path / "r.json.shards").glob("*.shard")}


def test_after_the_driver_is_killed_a_rerun_does_only_the_rest(nodes, many, tmp_path):
    with running(*detecting(many[0], tmp_path)):
        eventually(lambda: len(recorded(tmp_path)) >= 20)
    assert not (tmp_path / "r.json").exists()
    before = len(recorded(tmp_path))
    summary = json.loads(subprocess.check_output(detecting(many[0], tmp_path)))
    assert 20 <= before == summary["earlier_shards"] < summary["shards"]
    assert (tmp_path / "r.json").read_bytes() == many[1]


def test_a_worker_node_that_is_killed_costs_no_frame(nodes, many, tmp_path):
    """It and the next come last, as the nodes stay dead."""
    with subprocess.Popen(detecting(many[0], tmp_path), stdout=subprocess.PIPE) as driver:
        eventually(lambda: len(recorded(tmp_path)) >= 10)
        kill_tree(nodes[1].pid)
        before = len(recorded(tmp_path))
        said = driver.communicate(timeout=200)[0]
    assert driver.returncode == 0
    summary = json.loads(said)
    assert summary["frames"] == 3000
    assert before < summary["shards"] - 10
    assert (tmp_path / "r.json").read_bytes() == many[1]


def test_the_loss_of_the_head_is_told_and_costs_no_finished_shard(nodes, many, tmp_path):
    with subprocess.Popen(detecting(many[0], tmp_path), stderr=subprocess.PIPE, text=True) as driver:
        eventually(lambda: len(recorded(tmp_path)) >= 3)
        kill_tree(nodes[0].pid)
        said = driver.communicate(timeout=200)[1]
    assert (driver.returncode, "is gone. Finished work is kept" in said) == (2, True), said
    assert len(recorded(tmp_path)) >= 3


def kill_tree(pid):
    """Ray's workers are in process groups of their own."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
    doomed = [pid]
    for own in doomed:
        doomed += [child for child, parent in parents.items() if parent == own]
    assert len(doomed) > 3
    for own in doomed:
        with contextlib.suppress(ProcessLookupError):
            os.kill(own, signal.SIGKILL)


def test_addresses_that_are_no_cluster(settings, cli, flight):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for address, message in {
            f"127.0.0.1:{free_port()}": "can't be reached (Connection refused)",
            f"127.0.0.1:{silent.getsockname()[1]}": "can't be joined",
        }.items():
            done = cli("detect", flight, "--model", "aerial", "--cluster", address)
            assert (done.returncode, message in done.stderr) == (2, True), done.stderr
