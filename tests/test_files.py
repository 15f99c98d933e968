import errno
import os
import stat
import threading

import pytest

from lowhawk import LowhawkError
from lowhawk.files import atomic_writer, read_bytes, write_bytes


@pytest.mark.parametrize(
    ("failure", "seen_as"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left on device"), LowhawkError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, seen_as):
    def write_half():
        with atomic_writer(path) as file:
            file.write(b"half")
            raise failure

    path = tmp_path / "kept"
    path.write_text("good")
    with pytest.raises(seen_as):
        write_half()
    assert path.read_text() == "good"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_private_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_bytes(link, b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=write_bytes, args=(pipe, b"through"), daemon=True).start()
    assert pipe.read_bytes() == b"through"
    assert pipe.is_fifo()


def test_a_file_over_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(bytes(1_000_001))
    with pytest.raises(LowhawkError, match="over the limit of 1 MB"):
        read_bytes(tmp_path / "big", 1)
