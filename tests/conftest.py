import signal
import subprocess
import sys
import textwrap
import time

import pytest


@pytest.fixture(autouse=True, scope="module")
def one_torch_thread():
    """On a busy machine, PyTorch's threads stall each other."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def python(code):
    prelude = "import sys, numpy as np, rankcore\n"
    return subprocess.Popen([sys.executable, "-c", prelude + textwrap.dedent(code)], stdout=subprocess.PIPE, text=True)


@pytest.fixture
def output_of():
    """What some code prints in a fresh Python."""

    def run(code):
        with python(code) as process:
            return process.communicate(timeout=300)[0].strip()

    return run


@pytest.fixture
def assert_ctrl_c_stops():
    """Interrupts a long call in a fresh Python, which must be usable afterwards."""

    def check(call, setup=""):
        with python(f"""
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            rng = np.random.default_rng(0)
            {setup}
            print("started", flush=True)
            try:
                {call}
            except KeyboardInterrupt:
                print("stopped", len(rankcore.select(np.eye(9), 3)))
        """) as process:
            try:
                process.stdout.readline()
                time.sleep(1)
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=10)[0] == "stopped 3\n"
            finally:
                process.kill()

    return check
