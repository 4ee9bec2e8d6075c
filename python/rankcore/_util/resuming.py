"""The checks of every job that resumes: is this path its own, in a known version, and made with the same settings?"""

import json
import re
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rankcore._util.atomic import DRAFT, replacing

HASH = re.compile(r"[0-9a-f]{16,}")


def check_folder(folder: Path, kind: str, own_files: Collection[str]) -> None:
    """Refuse a path unless it is missing, an empty folder, or a folder that holds one of the job's `own_files`."""
    if not folder.exists() or any((folder / name).exists() for name in own_files):
        return
    if not folder.is_dir() or not all(DRAFT.fullmatch(path.name) for path in folder.iterdir()):
        raise ValueError(f"{folder} exists and is not {kind}: name a new folder")


def check_version(path: Path, version: object, newest: int) -> None:
    if type(version) is not int or not 1 <= version <= newest:
        raise ValueError(
            f"{path} has format version {version!r:.20}, and this release reads up to {newest}: upgrade rankcore"
        )


def check_settings(path: Path, held: Mapping[str, object], wanted: Mapping[str, object]) -> None:
    """Refuse work that was done with other settings, and name the first that differs."""
    for name, value in wanted.items():
        if held.get(name) != value:
            values = "" if HASH.fullmatch(str(value)) else f" ({held.get(name)!r:.300}, not {value!r:.300})"
            raise other_work(path, name + values)


def other_work(path: Path, difference: str) -> ValueError:
    return ValueError(f"{path} was made with another {difference}: resume it as it was made, or name a new path")


def read_json(path: Path) -> dict[str, Any]:
    if (content := parsed(path.read_bytes())) is None:
        raise damaged(path)
    return content


def write_json(path: Path, content: Mapping[str, object]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")


def damaged(path: Path) -> ValueError:
    return ValueError(f"{path} is damaged or missing: restore it, or name a new folder")


def with_checksum(content: Mapping[str, object]) -> dict[str, object]:
    return {**content, "crc": zlib.crc32(json.dumps(content).encode())}


def is_intact(content: Mapping[str, object]) -> bool:
    """Whether the content is as `with_checksum` returned it."""
    return with_checksum({name: value for name, value in content.items() if name != "crc"})["crc"] == content.get("crc")


def parsed(text: bytes) -> dict[str, Any] | None:
    """The JSON object in the text, or None if it holds anything else."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None
