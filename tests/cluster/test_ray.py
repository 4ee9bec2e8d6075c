"""On a real cluster of two nodes. What is sent to it is defined inside the tests, so that it travels by value."""

import dataclasses
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ray = pytest.importorskip("ray")

import psutil  # noqa: E402  (Ray brings its own copy.)

import rankcore  # noqa: E402
from rankcore._cluster import workers_for  # noqa: E402
from rankcore.cli import main  # noqa: E402
from rankcore.inputs.files import read_losses  # noqa: E402
from rankcore.search import Search  # noqa: E402
from rankcore.search.coreset_loop import search_on_coreset  # noqa: E402
from rankcore.search.spaces import SPACES, MacroSpace, SupernetSpace  # noqa: E402
from rankcore.store.reader import LossStore  # noqa: E402
from tests.support import ROOT  # noqa: E402
from tests.support.ray_cluster import two_cores  # noqa: E402
from tests.support.sharded import EDGES, LOSSES, save_npy  # noqa: E402

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses /proc"),
    pytest.mark.ray,
    pytest.mark.slow,
    pytest.mark.xdist_group("ray"),
]
EXPECTED = rankcore.select(LOSSES, 40)
# Each node works in a folder of its own, so this one path stands for a different disk on each.
NODE_DISK = Path("/proc/self/cwd")


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    return [tmp_path_factory.mktemp("node") for _ in range(2)]


@pytest.fixture(scope="module")
def nodes(disks):
    with two_cores(disks) as cluster:
        workers_for(cluster.address)
        yield cluster


@pytest.fixture
def cluster(nodes):
    return nodes.address


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_npy(tmp_path_factory.mktemp("shards"), LOSSES, EDGES)


def killing_once(marker):
    """A function that kills the first worker to call it."""
    driver = os.getpid()

    def kill():
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return kill


def before_each_read(table, action):
    def preceded(array):
        return lambda: (action(), array())[1]

    pieces = tuple(dataclasses.replace(piece, array=preceded(piece.array)) for piece in table.losses.pieces)
    return dataclasses.replace(table, losses=dataclasses.replace(table.losses, pieces=pieces))


def test_a_wrong_address_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.delattr(ray, "init")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="no Ray cluster at"):
            rankcore.select(LOSSES, 40, cluster=f"127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize("version", ["2.50.0", "2.6.1", "2.62.0"])
def test_an_unchecked_release_starts_no_local_cluster(monkeypatch, version):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "__version__", version)
    monkeypatch.delattr(ray, "init")
    with pytest.raises(ImportError, match="closed to other users"):
        workers_for("local")


def test_losses_on_a_worker_are_not_maximised(cluster):
    search = Search(MacroSpace(), "random", queries=4)
    with pytest.raises(ValueError, match="higher_is_better=False"):
        search.run(lambda _, coreset=EXPECTED: coreset.score(np.ones(len(coreset))), cluster=cluster)


def test_the_coreset_is_that_of_one_machine(cluster, folder, tmp_path):
    assert rankcore.select(folder, 40, cluster=cluster) == EXPECTED
    assert rankcore.select(LOSSES, 40, cluster="auto") == EXPECTED
    assert main(["select", str(folder), "--size", "40", "--output", f"{tmp_path}/out.npz", "--cluster", cluster]) == 0
    assert rankcore.load(tmp_path / "out.npz") == EXPECTED
    forecasts = [rankcore.assess(folder, 40, splits=2, cluster=each).as_dict() for each in (cluster, None)]
    assert forecasts[0] == forecasts[1]


def test_shards_are_read_on_the_node_that_holds_them(cluster, disks):
    frame = pd.DataFrame(LOSSES).add_prefix("net").assign(id=np.arange(len(LOSSES)) * 3)
    for disk in disks:
        (disk / "table").mkdir()
    for number, start in enumerate(range(0, len(frame), 7000)):
        frame.iloc[start : start + 7000].to_parquet(disks[number % 2] / "table" / f"{number}.parquet")
    assert rankcore.select(NODE_DISK / "table", 40, cluster=cluster) == rankcore.select(frame, 40)

    frame.iloc[:10].to_parquet(disks[1] / "table" / "0.parquet")
    with pytest.raises(ValueError, match="differs from node to node"):
        rankcore.select(NODE_DISK / "table", 40, cluster=cluster)


def test_a_full_node_does_not_hold_up_a_selection(nodes, folder):
    place = {"ray.io/node-id": next(iter(nodes.worker_nodes)).node_id}
    tenant = ray.remote(type("Tenant", (), {})).options(num_cpus=1, label_selector=place).remote()
    ray.get(tenant.__ray_ready__.remote())
    try:
        assert rankcore.select(folder, 40, cluster=nodes.address) == EXPECTED
    finally:
        ray.kill(tenant)


def test_two_round_greedy_is_nearly_as_good_as_one_machine(cluster, folder):
    options = {"objective": "split", "pairs": 20}
    central = rankcore.select(LOSSES, 40, method="greedy", initial=[7], **options)
    spread = rankcore.select(folder, 40, method="greedy", initial=[7], cluster=cluster, **options)
    tracker = rankcore.GainTracker(LOSSES, 40, **options)
    np.testing.assert_allclose(tracker.add(spread.indices), spread.gains, rtol=1e-9)
    assert (spread.indices[0], spread.evaluations != central.evaluations) == (7, True)
    assert tracker.value > 0.99 * central.gains.sum()


def test_refusals(cluster, folder, tmp_path):
    np.save(tmp_path / "0.npy", np.arange(5))
    with pytest.raises(ValueError, match=r"^\S+0.npy: a shard is a matrix"):
        rankcore.select(tmp_path, 3, cluster=cluster)
    with pytest.raises(FileNotFoundError):
        rankcore.select(tmp_path / "absent", 3, cluster=cluster)
    for options, cause in [
        ({"method": "greedy", "objective": "hinge"}, "two-round greedy.*needs a submodular objective"),
        ({"threads": 2}, "leave out backend, device and threads"),
        ({"cluster": "local"}, "connected to Ray at"),
        ({"cluster": True}, "must be 'local', 'auto' or"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rankcore.select(folder, 3, **{"cluster": cluster, **options})


def test_a_failed_pass_lets_short_tasks_end_and_cancels_long_ones(cluster, monkeypatch):
    def work(seconds):
        time.sleep(seconds)
        raise KeyError("failed")

    cancelled, cancel = [], ray.cancel
    monkeypatch.setattr(ray, "cancel", lambda task: (cancelled.append(task), cancel(task)))
    monkeypatch.setattr("rankcore._cluster.ray_workers.GRACE_SECONDS", 4)
    with pytest.raises(KeyError):
        list(workers_for(cluster).map(work, [0, 0, 0, 6]))
    assert len(cancelled) == 1


def test_selection_survives_a_killed_worker(cluster, folder, tmp_path):
    table = before_each_read(read_losses(folder, workers=workers_for(cluster)), killing_once(tmp_path / "killed"))
    assert rankcore.select(table, 40, cluster=cluster) == EXPECTED
    assert (tmp_path / "killed").exists()


def test_a_search_runs_in_parallel_and_survives_a_killed_worker(cluster, tmp_path):
    kill, space = killing_once(tmp_path / "killed"), SPACES["nasbench201"]()

    def evaluate(arch):
        kill()
        (tmp_path / f"{ray.get_runtime_context().get_node_id()}.node").touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("*.node"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        if "none" not in str(arch):
            raise KeyError("too dense")
        return len(str(arch))

    search = Search(space, "random", queries=12)
    with pytest.warns(UserWarning, match="KeyError.*too dense"):
        best = search.run(evaluate, cluster=cluster)
    assert sorted(result.number for result in search.results) == list(range(12))
    assert all(each.value == (len(str(each.arch)) if "none" in str(each.arch) else None) for each in search.results)
    assert best.value == max(result.value or 0 for result in search.results)
    assert len(list(tmp_path.glob("*.node"))) == 2


def test_a_search_on_coresets_evaluates_on_the_workers(cluster):
    driver, table = os.getpid(), LOSSES[:2000]

    def column_of(arch):
        return table[:, str(arch).count("conv")] + len(str(arch)) / 1000

    def losses(arch, coreset):
        assert os.getpid() != driver
        return column_of(arch)[slice(None) if coreset is None else coreset.indices]

    plan = {"queries": 20, "size": 30, "probes": 6}
    outcome = search_on_coreset(SPACES["nasbench201"](), losses, "random", cluster=cluster, **plan)
    assert (len(outcome.results), outcome.failures) == (20, []) and len(outcome.finalists) >= 6
    assert all(each.value == column_of(each.arch).mean(dtype=np.float64) for each in outcome.finalists)


def test_a_table_search_from_the_command_line(cluster, capsys):
    pytest.importorskip("hpo_benchmarks")
    winners = []
    for extra in [], ["--cluster", cluster]:
        assert main(["search", "--strategy", "random", "--queries", "9", "--json", *extra]) == 0
        winners.append(json.loads(capsys.readouterr().out)["valid"])
    assert winners[0] == winners[1]


def test_probes_are_those_of_one_machine(cluster, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from rankcore.torch import collect_losses, probe_trainer
    from rankcore.torch.probes import train_probes
    from rankcore.torch.training import Fidelity

    generator = torch.Generator().manual_seed(0)
    images, labels = torch.rand(700, 1, 8, 8, generator=generator), torch.randint(3, (700,), generator=generator)
    train, held_out = (torch.utils.data.TensorDataset(images[rows], labels[rows]) for rows in (np.s_[:99], np.s_[99:]))
    spaces = MacroSpace(stages=2, depths=(1,), widths=(4, 8), kernels=(3,)), SupernetSpace(stages=2, depth=1)
    arguments = train, held_out, 3, Fidelity(steps=2, batch_size=16)
    expected = [train_probes(space, *arguments) for space in spaces]
    models = [expected[0].model(0), torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Threshold(1e-4, np.nan))]

    monkeypatch.setattr(probe_trainer, "train", None)  # Only the workers can train now.
    for space, here, out in zip(spaces, expected, (tmp_path / "store", None), strict=True):
        there = train_probes(space, *arguments, cluster=cluster, out=out)
        np.testing.assert_allclose(there.losses, here.losses, rtol=1e-4)
    np.testing.assert_array_equal(LossStore(tmp_path / "store").table().labels, labels[99:])
    resumed = train_probes(spaces[0], *arguments, out=tmp_path / "store")
    np.testing.assert_allclose(resumed.losses, expected[0].losses, rtol=1e-4)

    # A lone model's rows are shared out among the workers.
    lone = collect_losses(models[:1], held_out, cluster=cluster)
    np.testing.assert_allclose(lone, expected[0].losses[:, :1], rtol=1e-4)
    with pytest.warns(UserWarning, match="diverged"):
        assert np.isnan(collect_losses(models[1:], held_out, cluster=cluster, out=tmp_path / "diverged")).all()


def test_a_race_of_models_is_that_of_one_machine(cluster, tmp_path):
    torch = pytest.importorskip("torch")
    from rankcore.torch import race

    inputs = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    dataset = torch.utils.data.TensorDataset(inputs, inputs.argmax(1))
    models = {"clipped": torch.nn.ReLU(), "plain": lambda: torch.nn.Identity(), "bent": torch.nn.Hardshrink(1)}
    there = race(models, dataset, "error", cluster=cluster, journal=tmp_path / "journal")
    assert there.best == "plain" and there.standings == race(models, dataset, "error").standings


def test_selection_survives_a_lost_node(nodes, folder, tmp_path):
    """The last test with two nodes."""
    (doomed,) = nodes.worker_nodes
    doomed_id, reached = doomed.node_id, tmp_path / "reached"

    def stall():
        if ray.get_runtime_context().get_node_id() == doomed_id:
            reached.touch()
            time.sleep(120)
        deadline = time.monotonic() + 60
        while not reached.exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def remove():
        deadline = time.monotonic() + 60
        while not reached.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        nodes.remove_node(doomed)

    table = before_each_read(read_losses(folder, workers=workers_for(nodes.address)), stall)
    remover = threading.Thread(target=remove)
    remover.start()
    assert rankcore.select(table, 40, cluster=nodes.address) == EXPECTED
    remover.join()
    assert reached.exists()
    assert sum(node["Alive"] for node in ray.nodes()) == 1


STARTING = """
import json, logging, sys
import numpy as np, rankcore
from tests.support.ray_cluster import own_ray_folders
with own_ray_folders():
    losses = np.random.default_rng(0).random((500, 4))
    import ray
    from ray._raylet import AuthenticationMode, get_authentication_mode
    logging.getLogger("ray").setLevel(logging.WARNING)
    is_same = rankcore.select(losses, 9, cluster="local") == rankcore.select(losses, 9)
    assert logging.getLogger("ray").level == logging.WARNING and get_authentication_mode() == AuthenticationMode.TOKEN
    print(json.dumps(is_same), flush=True)
    sys.stdin.read()
    sys.modules["ray"].shutdown()
"""


def test_a_started_cluster_keeps_to_loopback():
    command, pipes = [sys.executable, "-c", STARTING], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as child:
        assert json.loads(child.stdout.readline())
        started = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
        started = [process for process in started if process.status() != psutil.STATUS_ZOMBIE]
        commands = [" ".join(process.cmdline()) for process in started]
        sockets = [each for process in started for each in process.net_connections("inet")]
    assert child.returncode == 0
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
    for each in sockets:
        for end in filter(None, (each.laddr, each.raddr)):
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, each


WITH_A_GPU = """
import os, ray, psutil
from rankcore._cluster import workers_for
from rankcore._cluster.loopback import NODE_OPTIONS, loopback_only
from tests.support.ray_cluster import own_ray_folders
with own_ray_folders():
    with loopback_only():
        ray.init("local", num_cpus=1, num_gpus=1, **NODE_OPTIONS)  # Ray takes our word for the GPU.
    assert len(set(workers_for("auto").map(lambda _: os.getpid(), range(2)))) == 1
    processes = list(workers_for("auto", gpus=True).map(lambda _: os.getpid(), range(2)))
    assert len(set(processes)) == 2
    assert not psutil.wait_procs([each for each in psutil.process_iter() if each.pid in processes], timeout=30)[1]
    ray.shutdown()
"""


def test_a_worker_that_held_a_gpu_ends_with_its_task():
    subprocess.run([sys.executable, "-c", WITH_A_GPU], cwd=ROOT, check=True)


def test_a_race_is_that_of_one_machine(cluster, tmp_path):
    losses = np.random.default_rng(0).random((4000, 9)) < np.linspace(0.2, 0.4, 9)
    kill = killing_once(tmp_path / "killed")

    def evaluate(candidate, indices):
        if candidate == 4:
            raise RuntimeError("broken")
        return losses[indices, candidate]

    def on_a_worker(candidate, indices):
        kill()
        return evaluate(candidate, indices)

    with pytest.warns(UserWarning, match="broken"):
        here, there = (
            rankcore.race(evaluate, range(9), 4000),
            rankcore.race(on_a_worker, range(9), 4000, cluster=cluster),
        )
    assert there.best == 0 and there.standings[:-1] == here.standings[:-1]
    assert there.failures[0].error == "RuntimeError: broken"
