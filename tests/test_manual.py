"""Every code block of the README and the lessons runs, and the site builds."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/lessons").glob("*.md"))]
NEEDS = {"best_model": "torch", "supernet": "torch", "regression_gate": "lm_eval"}
# The tests already run in an installed copy, so of such a line only what follows the installation is left to run.
INSTALLATION = re.compile(r"^python3 -m venv .* && pip install [^&]* && ", re.MULTILINE)
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | OFFLINE | {"PATH": path, "HF_HOME": str(folder / "cache")}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_block_runs(page, tmp_path):
    pytest.importorskip(NEEDS.get(page.stem, "numpy"))
    python, shell = blocks(page, "python"), blocks(page, "sh")
    assert 2 * len(python + shell) == page.read_text().count("```") > 0
    lines = "".join(shell).splitlines(keepends=True)
    # The command that runs the tests cannot run inside them. It is the last line of the CI script.
    test_command = (ROOT / ".ci/run").read_text().splitlines(keepends=True)[-1]
    assert (test_command in lines) == (page.stem == "README")
    script = INSTALLATION.sub("", "".join(line for line in lines if line != test_command))
    assert run([sys.executable, "-c", "".join(python)], tmp_path) + run(["bash", "-euc", script], tmp_path)


def test_the_extras_that_the_manual_names_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    text = " ".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    named = re.findall(r"`(\w+)`\s+extra", text) + ",".join(re.findall(r'"\.\[([\w,]+)\]"', text)).split(",")
    assert named and set(named) <= extras.keys()


def test_the_links_outside_the_site_lead_somewhere():
    for page in ROOT.glob("*.md"):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (ROOT / target).exists(), f"{page.name} links to {target}"


def test_the_site_builds_strictly(tmp_path):
    for module in "myst_parser", "furo", "torch", "optuna":
        pytest.importorskip(module)
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    run([sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", "docs", "site"], tmp_path)
    assert "least chance that the winners are right" in (tmp_path / "site/reference/rankcore.html").read_text()
