"""`help(select)` and type checkers must see the same options."""

import inspect

import rankcore
from rankcore._methods.keywords import SelectOptions


def test_the_typed_options_are_those_of_the_signature():
    typed_by_the_overloads = {"losses", "size", "method", "labels", "options"}
    assert (
        inspect.signature(rankcore.select).parameters.keys() - typed_by_the_overloads == SelectOptions.__optional_keys__
    )


def test_the_signature_shows_the_defaults():
    parameters = inspect.signature(rankcore.select).parameters
    assert [parameters[name].default for name in ("method", "weighted", "device")] == ["quadrature", True, "auto"]
