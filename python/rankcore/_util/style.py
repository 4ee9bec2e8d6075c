"""What the plots share."""

from typing import TYPE_CHECKING, Any

from rankcore._util import extras

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CORESET, UNIFORM, WARNING, PALE, INK = "#0b62a4", "#59636e", "#c8500a", "#b9c2cc", "#1f2328"
OTHERS = ("#c8500a", "#1a8a62", "#a2549b", "#9a7d0a", "#3aa0c9")


def new_panel(xlabel: str, ylabel: str = "", height: float = 3.7) -> Any:
    """Small enough that its text can still be read on a phone."""
    panel = extras.require("matplotlib.figure", extra="plot").Figure((4.8, height), layout="constrained").subplots()
    panel.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="#e6e9ed")
    return panel


def plain_log_ticks(axis: Any) -> None:
    """Plain numbers in place of powers of ten. Call it once everything is drawn."""
    ticker = extras.require("matplotlib.ticker", extra="plot")
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=6))
    if high < 1e6:
        axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(ticker.NullLocator())


def percent_ticks(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def finished(panel: Any) -> "Figure":
    figure: Figure = panel.figure
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def roughly(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"


def shortened(name: object, length: int) -> str:
    """Printable, and with both ends kept, since long names tend to differ at one of them."""
    text = str(name)
    if len(text) > length:
        text = f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
    return "".join(letter if letter.isprintable() else "?" for letter in text)
