"""What a file's name says of its format."""

from pathlib import Path

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".jsonl", ".xlsx", ".parquet")
_COMPRESSIONS = (".gz", ".bz2", ".zst")


def format_of(path: Path) -> str:
    """The suffix in lower case, which for compressed text is the one before the last."""
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in _COMPRESSIONS and inner in (*TEXT_SUFFIXES, ".jsonl") else path.suffix.lower()


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix in _COMPRESSIONS else path.stem
