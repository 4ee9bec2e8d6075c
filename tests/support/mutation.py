"""Seeded damage to bytes and to JSON values, and telling a refusal from a crash."""

import copy
import linecache
import traceback

NUMBERS = [0, 1, 127, 128, 255, 2**16, 2**31 - 1, 2**32 - 1, 2**63, 2**64 - 1]
WORDS = [b"\0", b"\n", b" ", b"\xff", b"-", b"|", b"~", b",", b":", b'"', b"null", b"NaN", b"1e999", "٣".encode()]
RUNS = [b"9", b"[", b"a", b"\x80", b"\0"]
VALUES = [None, True, -1, 0, 1, 2, 0.5, 2**31, 2**64, 10**400, float("nan"), float("inf"), "", "x", [], [[]], [1], {}]


def mutated(content, rng):
    """One to three changes. Half of them are near the start, where headers are."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randint(0, rng.choice([len(content), min(len(content), 160)]))
        number = rng.choice(NUMBERS).to_bytes(8, "little")[: rng.choice([1, 4, 8])][:: rng.choice([1, -1])]
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in content[start : start + 1])
        source, length = rng.randint(0, len(content)), rng.choice([1, 2, 8, 100])
        new, removed = rng.choice(
            [
                *[(flipped, 1)] * 4,
                (number, len(number)),
                (b"", length),
                (b"", len(content)),
                (content[source : source + length], rng.choice([0, length])),
                (rng.choice(WORDS), rng.randrange(2)),
                (rng.choice(RUNS) * rng.choice([5, 20, 50_000]), 0),
            ]
        )
        content = content[:start] + new + content[start + removed :]
    return content


def altered(value, rng):
    """A JSON value with one part replaced, removed or repeated."""
    if not value or not isinstance(value, dict | list):
        return rng.choice(VALUES)
    value, action = copy.copy(value), rng.random()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if action < 0.1:
        del value[key]
    elif action < 0.2 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = rng.choice(VALUES) if action < 0.35 else altered(value[key], rng)
    return value


def is_deliberate(error):
    """Not one that a library raised, or that the parser just ran into."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    is_ours = frame.f_globals["__name__"].startswith(("rankcore", "tests.support.written_files"))
    is_raised = "raise " in linecache.getline(frame.f_code.co_filename, line)
    return isinstance(error, ValueError | TypeError) and is_ours and is_raised
