"""Selectors compared on held-out models, over sizes, probes and seeds."""

from rankcore.experiments.gap import fidelity_gap
from rankcore.experiments.plotting import plot_distortion
from rankcore.experiments.results import Results
from rankcore.experiments.running import run_experiments
from rankcore.experiments.task import Task
from rankcore.experiments.text import describe

__all__ = ["Results", "Task", "describe", "fidelity_gap", "plot_distortion", "run_experiments"]
