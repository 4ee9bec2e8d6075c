"""Whether a name says that higher values are better."""

import functools
import re
from collections.abc import Sequence

# Each pattern is matched against whole words. A model is seldom named with these, so one column is enough to doubt.
# Names are often run together, as in "valacc" and "bertscore", so the commonest words may also end a word.
_CLEARLY_HIGHER = r"\w*(accs?|accura(cy|cies|te)|correct(s|ness|ly)?|(?<!under)scores?|rewards?)"
# These also occur in models' names, as in "mixed_precision", so they count only where all columns agree.
_HIGHER = (
    r"f 1|em|(exact)?match(es)?|pass(ed|es)?|success(es)?|solved|right|wins?|hits?|precision|recall|au(ro)?c|m?iou"
    r"|dice|bleu|rouge\w*|psnr|ssim|ndcg|mrr|similarity|(log)?likelihoods?|logprobs?|(win|pass|hit|success)rates?"
)
_LOWER = (
    r"\w*(loss(es)?|errors?|incorrect\w*|inaccura\w+)|err|wrong|nll|entropy|r?mse|mae|[wc]er|perplexity|ppl|brier\w*"
    r"|regret"
)
_BARE_MEASURE = r"acc(uracy)?|(is )?correct|score|reward|passed|f1|em|exact match|loss|error|nll"
_NEGATION = r"neg(ative)?|not|minus"
# After a measure, these make another one, whose direction the name does not settle.
_DERIVED = r"drops?|gaps?|deltas?|diff(erence)?s?|changes?|(de|in)creases?|reductions?|degradations?|deficits?|free"
# A UUID or a hash can spell "f1" or "acc" by chance. It has digits on both sides of a letter, unlike "acc1000".
_HASH = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?<![^\W_])(?=[a-f]*\d+[a-f]+\d)[\da-f]{7,}(?![^\W_])", re.IGNORECASE
)


def direction_of(name: str | None) -> bool | None:
    """True for a name such as "top1_acc", False for one such as "error", and None if it says neither."""
    # A score can be of anything, as a Brier score is. Otherwise the last word counts, as in "focal_loss_accuracy".
    words = _found(f"{_LOWER}|{_CLEARLY_HIGHER}|{_HIGHER}", name or "")
    words.sort(key=lambda word: not word.endswith(("score", "scores")))
    if not name or not words:
        return None
    negated = bool(_found(_NEGATION, name) or re.match(r"\s*(1\s*)?-", name))
    return (not re.fullmatch(_LOWER, words[-1])) != negated


def is_bare_measure(name: str) -> bool:
    """Whether the name is only that of a measure, as "correct" is, and so cannot be that of a model."""
    return bool(re.fullmatch(_BARE_MEASURE, " ".join(words_of(name))))


def require_plain_measure(names: Sequence[str | None]) -> None:
    """Refuses names such as "accuracy_drop", which may be a loss of accuracy, or that on a task called DROP."""
    if names and all(_found(f"({_LOWER}|{_CLEARLY_HIGHER}|{_HIGHER}) ({_DERIVED})", name or "") for name in names):
        raise ValueError(
            f"the name {str(names[0])[:60]!r} leaves open whether higher values are better: set higher_is_better "
            "(--higher-is-better, --lower-is-better)"
        )


def speaks_only_of_accuracy(prose: str) -> bool:
    """A title is free text, so it counts only with a clear word for accuracy, and with none for a loss."""
    return bool(_found(_CLEARLY_HIGHER, prose)) and not _found(_LOWER, prose)


def shared_direction(names: Sequence[str]) -> bool | None:
    """What the probes' names say together. It is refused if only some call their values accuracies."""
    require_plain_measure(names)
    directions = [direction_of(name) for name in names]
    if directions and all(directions):
        return True
    for name, higher in zip(names, directions, strict=True):
        if higher and _found(_CLEARLY_HIGHER, name):
            other = next(other for other, said in zip(names, directions, strict=True) if not said)
            raise ValueError(
                f"the name {name[:60]!r} says that higher values are better, and {other[:60]!r} does not: keep the "
                "columns of one kind (--probe-columns), or set higher_is_better (--higher-is-better, --lower-is-better)"
            )
    return False if directions and all(said is False for said in directions) else None


@functools.lru_cache(1 << 15)  # Each title of a table is looked at many times.
def words_of(name: str) -> tuple[str, ...]:
    """The name's words in lower case, whether separators or capitals set them apart."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _found(pattern: str, name: str) -> list[str]:
    text = " ".join(re.findall(r"\d+|[^\d ]+", " ".join(words_of(_HASH.sub(" ", name)))))
    return [match[0] for match in re.finditer(rf"\b({pattern})\b", text)]
