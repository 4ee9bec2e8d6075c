"""Data and cases that are needed where no fixture reaches: in parameters, in strategies and in other processes."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
