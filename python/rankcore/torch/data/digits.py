"""The 1,797 handwritten digits of 8 x 8 pixels that ship with scikit-learn."""

from rankcore._util.extras import require
from rankcore.torch.data.source import Source


def open_digits() -> Source:
    digits = require("sklearn.datasets", extra="torch").load_digits()
    return Source.from_arrays({"digits": (digits.images[:, None], digits.target)}, white=16)
