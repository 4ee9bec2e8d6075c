"""Kills, full disks, rival writers and truncation, for every kind of file. RANKCORE_KILLS sets how many kills."""

import collections
import contextlib
import errno
import itertools
import os
import shutil
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from rankcore._util import atomic
from tests.support.forked import Child, in_child, limit_files, mount_small_disk
from tests.support.written_files import RESUMING, VERSIONS, WHOLE

KILLS = int(os.environ.get("RANKCORE_KILLS", 3))
SHARES = np.random.default_rng(0).random(KILLS)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def drafts_in(folder):
    return list(folder.rglob(".rankcore-*"))


def runs_out_of_room(work):
    """Whether it does. It must say so: by an error, or for a cache by a warning."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".* not cached")
            work()
    except (OSError, UserWarning) as error:
        assert any(os.strerror(number) in str(error) for number in (errno.EFBIG, errno.ENOSPC))
        assert isinstance(error, UserWarning) or error.filename
        return True
    return False


@contextlib.contextmanager
def small_files(folder, room):
    limit_files(room)
    yield
    limit_files()


@contextlib.contextmanager
def small_disk(folder, room):
    (ballast := folder.parent / "ballast").write_bytes(bytes(max(0, shutil.disk_usage(folder).free - room)))
    yield
    ballast.unlink()


@pytest.fixture(params=[small_files, small_disk])
def cramped(request, tmp_path):
    """Runs `scenario(folder, leaving)` in a child. Within `leaving(room)`, writes of more bytes fail."""

    def run(scenario):
        def work():
            if request.param is small_disk and not mount_small_disk(tmp_path):
                return False
            (folder := tmp_path / "folder").mkdir()
            scenario(folder, lambda room: request.param(folder, room))
            return True

        if not in_child(work):
            pytest.skip("this system lets no process mount a tmpfs of its own")

    return run


class Replaced:
    """A kind of file, with the right content of each of its versions."""

    def __init__(self, kind, folder):
        self.write, self.read, self.read_by_product = kind
        self.contents = []
        for version in range(VERSIONS):
            start = time.monotonic()
            self.write(folder, version)
            self.seconds = time.monotonic() - start
            (path,) = files_in(folder)
            self.contents.append(self.read(path))
        assert all(one != other for one, other in itertools.combinations(self.contents, 2))
        self.path, self.size = path, path.stat().st_size

    def version_in(self, folder):
        return self.contents.index(self.read(folder / self.path.name))


@pytest.fixture(scope="module", params=WHOLE)
def file(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield Replaced(request.param(tmp_path_factory.mktemp("scratch"), patch), tmp_path_factory.mktemp("right"))


@pytest.mark.slow
def test_a_kill_leaves_the_last_saved_version_or_the_next(file, tmp_path):
    def keep_writing(tell):
        for step in itertools.count():
            file.write(tmp_path, step % VERSIONS)
            tell(step)

    for kills, share in enumerate(SHARES, 1):
        with Child(keep_writing) as child:
            first = child.hear()
            time.sleep(1.5 * share * file.seconds)
            saved = [first, *child.kill()][-1]
        assert file.version_in(tmp_path) in (saved % VERSIONS, (saved + 1) % VERSIONS)
        assert len(drafts_in(tmp_path)) <= kills
    file.write(tmp_path, version := (file.version_in(tmp_path) + 1) % VERSIONS)
    assert file.version_in(tmp_path) == version


def test_a_full_disk_is_reported_and_leaves_the_old_file(file, cramped):
    def scenario(folder, leaving):
        file.write(folder, 0)
        for room in 0, file.size // 2:
            with leaving(room):
                failed = runs_out_of_room(lambda: file.write(folder, 2))
            assert failed or 0 < room < 4096  # A disk hands out whole pages.
            assert file.version_in(folder) == (0 if failed else 2) and not drafts_in(folder)

    cramped(scenario)


def test_two_writers_both_succeed_and_a_reader_sees_whole_versions(file, tmp_path):
    def writer(version):
        def work(tell):
            for _ in range(max(1, min(10, int(0.05 / file.seconds)))):
                file.write(tmp_path, version)

        return Child(work)

    shutil.copy(file.path, tmp_path)
    (seen := tmp_path / "seen").mkdir()
    with writer(0) as one, writer(1) as other, ThreadPoolExecutor(1) as pool:
        done = pool.submit(lambda: (one.hear(), other.hear()))
        while not done.done():
            # A copy, since telling which version a cache holds takes several reads.
            shutil.copy(tmp_path / file.path.name, seen)
            file.version_in(seen)
            time.sleep(0.01)
        done.result()
    assert file.version_in(tmp_path) in (0, 1) and not drafts_in(tmp_path)


def test_a_truncated_file_is_refused_and_can_be_written_again(file, tmp_path):
    path = tmp_path / file.path.name
    for length in [0, file.size - 1, *(SHARES * file.size).astype(int)]:
        path.write_bytes(file.path.read_bytes()[:length])
        if file.read_by_product:
            with pytest.raises(ValueError):
                file.read(path)
    file.write(tmp_path, 2)
    assert file.version_in(tmp_path) == 2


def test_only_drafts_that_are_a_day_old_are_cleared(tmp_path):
    fresh, stale, users = (tmp_path / f".rankcore-{name}.tmp" for name in ("1" * 16, "2" * 16, "notes"))
    for path in fresh, stale, users:
        path.touch()
    for path in stale, users:
        os.utime(path, (0, 0))
    with atomic.replacing(tmp_path / "other"):
        pass
    assert set(drafts_in(tmp_path)) == {fresh, users}


class Job(NamedTuple):
    run: object
    result: object
    pieces: list
    seconds: float
    folder: object

    def resume(self, folder, begun):
        """It must give the right result, and repeat no more than the piece that was in hand."""
        again = []
        assert self.run(folder, again.append) == self.result
        assert len(collections.Counter([*begun, *again]) - collections.Counter(self.pieces)) <= 1
        assert len(begun) + len(again) <= len(self.pieces) + 1


@pytest.fixture(scope="module", params=RESUMING)
def job(request, tmp_path_factory):
    run, pieces, folder = request.param(), [], tmp_path_factory.mktemp("right")
    result, start = run(folder, pieces.append), time.monotonic()
    assert run(tmp_path_factory.mktemp("again"), lambda _: None) == result and len(pieces) > 1
    return Job(run, result, pieces, time.monotonic() - start, folder)


@pytest.mark.slow
def test_a_killed_job_resumes_with_nothing_lost(job, tmp_path):
    for number, share in enumerate(SHARES):

        def work(tell, folder=tmp_path / str(number)):
            job.run(folder, tell)
            time.sleep(600)

        (folder := tmp_path / str(number)).mkdir()
        pieces, rest = divmod(share * (len(job.pieces) + 1), 1)
        with Child(work) as child:
            begun = [child.hear() for _ in range(int(pieces))]
            time.sleep(rest * job.seconds / len(job.pieces))
            begun += child.kill()
        job.resume(folder, begun)
        assert len(drafts_in(folder)) <= 1


def test_a_job_stopped_by_a_full_disk_resumes_with_nothing_lost(job, cramped):
    def scenario(folder, leaving):
        largest, stops = max(path.stat().st_size for path in files_in(job.folder)), 0
        for number, room in enumerate(np.linspace(0, largest - 1, max(3, KILLS // 5), dtype=int).tolist()):
            (own := folder / str(number)).mkdir()
            begun = []
            with leaving(room):
                stops += runs_out_of_room(lambda own=own, begun=begun: job.run(own, begun.append))
            job.resume(own, begun)
            assert not drafts_in(own)
            shutil.rmtree(own)
        assert stops

    cramped(scenario)


def test_a_second_job_is_refused_while_the_first_runs(job, tmp_path):
    def pause(tell):
        job.run(tmp_path, lambda piece: tell(piece) or time.sleep(600))

    with Child(pause) as child:
        begun = [child.hear()]
        with pytest.raises(ValueError, match=r"another .* is writing"):
            job.run(tmp_path, begun.append)
    job.resume(tmp_path, begun)


def test_two_jobs_started_together_do_the_work_once(job, tmp_path):
    def work(tell):
        begun = []
        try:
            assert job.run(tmp_path, begun.append) == job.result
        except ValueError as error:
            assert "is writing" in str(error)
        return begun

    with Child(work) as one, Child(work) as other:
        job.resume(tmp_path, one.hear() + other.hear())


def test_a_job_with_a_truncated_file_is_refused_or_right(job, tmp_path):
    for path, share in itertools.product(files_in(job.folder), SHARES[: max(1, KILLS // 10)]):
        shutil.copytree(job.folder, copy := tmp_path / "copy")
        os.truncate(copy / path.relative_to(job.folder), int(share * path.stat().st_size))
        with contextlib.suppress(ValueError):
            assert job.run(copy, lambda _: None) == job.result
        shutil.rmtree(copy)
