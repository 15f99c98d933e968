import subprocess
import sys

import pytest

PROGRAM = """
import os, time
from lowhawk import forks
forks.usable_cores = lambda: 3
parent = os.getpid()

def work(item):
    time.sleep(0.005)
    {trouble}
    return item, os.getpid()

try:
    items, workers = zip(*forks.map_shared(work, range(100), 2))
    print(items == tuple(range(100)), len(set(workers)) > 1)
except KeyError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked on Linux only")
@pytest.mark.parametrize(
    ("trouble", "output"),
    [
        ("pass", "True True"),
        ("if os.getpid() != parent and item > 40: os.kill(os.getpid(), 9)", "True True"),
        ("if os.getpid() != parent: raise MemoryError", "True False"),
        ("if item > 40: raise KeyError(item)", "41"),
    ],
)
def test_helpers_change_nothing_but_the_time(trouble, output):
    done = subprocess.run([sys.executable, "-c", PROGRAM.format(trouble=trouble)], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (output, "")


@pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked on Linux only")
@pytest.mark.parametrize(
    ("before", "output"),
    [
        ("import numpy", "True True"),
        ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()", "True False"),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (99,))", "True False"),
    ],
)
def test_only_numpys_own_threads_allow_helpers(before, output):
    done = subprocess.run(
        [sys.executable, "-c", before + PROGRAM.format(trouble="pass")], capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == (output, "")
