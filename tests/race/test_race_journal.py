import shutil
from pathlib import Path

import numpy as np
import pytest

import rankcore
from tests.support.fields import Replay, errors

FIXTURES = Path(__file__).parent.parent / "fixtures"
LOSSES = errors(np.random.default_rng(0), 3000, 12, spread=0.6)


def raced(path, candidates=range(12), **options):
    replay = Replay(LOSSES)
    return rankcore.race(replay, candidates, len(LOSSES), journal=path, **options), replay.asked


@pytest.mark.parametrize("calls", [1, 20])
def test_a_killed_race_resumes_to_the_same_result(tmp_path, output_of, calls):
    path = tmp_path / "race.jsonl"
    np.save(tmp_path / "losses.npy", LOSSES)
    printed = output_of(f"""
        import os
        losses, sizes = np.load({str(tmp_path / "losses.npy")!r}), []
        def evaluate(candidate, indices):
            if len(sizes) == {calls}:
                print(sum(sizes), flush=True)
                os._exit(9)
            sizes.append(len(indices))
            return losses[indices, candidate]
        rankcore.race(evaluate, range(12), len(losses), journal={str(path)!r})
    """)
    with path.open("ab") as file:
        file.write(b'{"candidate": "3", "indi')
    result, asked = raced(path)
    assert result == raced(None)[0] and asked.sum() == result.evaluations - int(printed)
    assert not raced(path)[1].any()


@pytest.mark.parametrize(
    "options", [{"confidence": 0.999}, {"seed": 5}, {"top": 3}, {"candidates": range(11, -1, -1)}, {"budget": 500}]
)
def test_other_terms_reuse_what_is_stored(tmp_path, options):
    _, before = raced(tmp_path / "race.jsonl", range(8))
    result, after = raced(tmp_path / "race.jsonl", **options)
    assert result == raced(None, **options)[0] and (before + after).max() == 1


def test_a_failed_candidate_gets_another_chance(tmp_path):
    broken = LOSSES.copy()
    broken[:, LOSSES.mean(0).argmin()] = np.nan
    with pytest.warns(UserWarning, match="failed"):
        rankcore.race(Replay(broken), range(12), 3000, journal=tmp_path / "race.jsonl")
    assert raced(tmp_path / "race.jsonl")[0].best == LOSSES.mean(0).argmin()


def test_other_work_is_refused_and_left_alone(tmp_path):
    path, notes = tmp_path / "race.jsonl", tmp_path / "notes.txt"
    raced(path, label="validation")
    notes.write_text("mine")
    stored = path.read_bytes()
    for call, message in [
        (lambda: raced(path, label="test"), "another label"),
        (lambda: rankcore.Race(range(12), 2999, journal=path, label="validation"), "another n_examples"),
        (lambda: raced(notes), "not a race journal"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with rankcore.Race([], 3000, journal=path, label="validation"), pytest.raises(ValueError, match="another race"):
        raced(path, label="validation")
    assert (path.read_bytes(), notes.read_text()) == (stored, "mine")
    path.write_bytes(stored.replace(b'"candidate": "3"', b'"candidate": "4"', 1))
    with pytest.raises(ValueError, match=r"line 5 .* is damaged"):
        raced(path, label="validation")


@pytest.mark.parametrize("candidates", [[object(), object()], [1, "1"], [lambda: 0]])
def test_a_journal_needs_names_that_last(tmp_path, candidates):
    with pytest.raises(ValueError, match="distinct names"):
        rankcore.Race(candidates, 100, journal=tmp_path / "race.jsonl")
    assert not list(tmp_path.iterdir())
    rankcore.Race(candidates, 100, journal=tmp_path / "race.jsonl", names=["a", "b"][: len(candidates)]).close()


def test_format_1_opens_whole(tmp_path):
    """The fixture holds every loss of three candidates on 40 examples: (index % 7 + candidate) / 10."""
    path = shutil.copy(FIXTURES / "race_journal_v1.jsonl", tmp_path)
    result = rankcore.race(lambda *_: pytest.fail("evaluated again"), range(3), 40, top=3, journal=path)
    assert [each.estimate for each in result.standings] == pytest.approx([0.2875, 0.3875, 0.4875])
