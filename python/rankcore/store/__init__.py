"""The loss store, a folder that `collect_losses` fills. docs/pytorch.md gives its layout."""

from rankcore.store.reader import LossStore

__all__ = ["LossStore"]
