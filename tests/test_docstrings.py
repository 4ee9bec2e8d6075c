"""`help()` must be enough: every public name describes its signature, and every example runs."""

import dataclasses
import doctest
import functools
import importlib
import inspect
import pkgutil
import types
import typing

import docstring_parser
import pytest

import rankcore

pytest.importorskip("torch")
pytest.importorskip("optuna")


def public_modules(package=rankcore):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "rankcore"


def members(kind):
    """The methods and properties that this package gives a class, inherited ones too."""
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), None)
        if (name == "__call__" or not name.startswith("_")) and is_ours(owner) and name not in fields_of(kind):
            member = vars(owner)[name]
            member = getattr(member, "__func__", member)
            if inspect.isfunction(member) or isinstance(member, property | functools.cached_property):
                yield name, member


def fields_of(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return [*(field.name for field in fields), *getattr(kind, "_fields", ())]


def public_objects():
    """Each function, class, method and property once, under the first name that reaches it, with a method's class."""
    found = {}
    for module in public_modules():
        for name in getattr(module, "__all__", ()):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if is_ours(value) and (inspect.isclass(value) or inspect.isroutine(value)):
                found.setdefault(value, (path, None))
                for member_name, member in members(value) if inspect.isclass(value) else ():
                    found.setdefault(member, (f"{path}.{member_name}", value))
    return found


PUBLIC = public_objects()
every_public_object = pytest.mark.parametrize("value", PUBLIC, ids=[path for path, _ in PUBLIC.values()])


def function_of(value):
    return value.func if isinstance(value, functools.cached_property) else getattr(value, "fget", value)


def docstring_of(value):
    """What `help` shows. A method may inherit its docstring, but only from a class of this package."""
    path, kind = PUBLIC[value]
    if kind is None:
        made_up = inspect.isclass(value) and (value.__doc__ or "").startswith(f"{value.__name__}(")  # By dataclass.
        return "" if made_up else inspect.cleandoc(value.__doc__ or "")
    name = path.rpartition(".")[2]
    texts = (getattr(base, name).__doc__ for base in kind.__mro__ if is_ours(base) and name in vars(base))
    return inspect.cleandoc(next(filter(None, texts), ""))


def signature_of(value):
    if inspect.isclass(value) and not (fields_of(value) or is_ours(value.__init__)):
        return inspect.Signature()
    signature = inspect.signature(function_of(value))
    return signature.replace(parameters=[p for p in signature.parameters.values() if p.name not in ("self", "cls")])


def entries(text, section):
    """The names under "Args:" (`section` is "param") or "Attributes:" ("attribute")."""
    listed = docstring_parser.parse(text, docstring_parser.Style.GOOGLE).params
    return {each.arg_name.lstrip("*") for each in listed if each.args[0] == section and each.description}


def is_bare_any(annotation):
    if isinstance(annotation, str):
        return "Any" in map(str.strip, annotation.split("|"))
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return annotation is typing.Any or (is_union and any(map(is_bare_any, typing.get_args(annotation))))


def test_the_walk_reaches_every_kind_of_name():
    assert {path for path, _ in PUBLIC.values()} >= {
        "rankcore.select",
        "rankcore.Coreset.score",
        "rankcore.metrics.spearman",
        "rankcore.apricot.BaseGraphSelection.transform",
        "rankcore.torch.Evaluator.__call__",
        "rankcore.torch.data.open_dataset",
        "rankcore.torch.faces.Verification.accuracy",
    }


@every_public_object
def test_the_docstring_describes_the_signature(value):
    text, signature = docstring_of(value), signature_of(value)
    assert text, "it has no docstring"
    parameters = {name for name in signature.parameters if not name.startswith("_")}
    described = entries(text, "param")
    assert not described - parameters, "these parameters do not exist"
    if inspect.isclass(value) and fields_of(value):
        # A field may also be described as an attribute, in a sentence below it, or by the class that it comes from.
        for base in filter(is_ours, value.__mro__):
            described |= entries(inspect.cleandoc(base.__doc__ or ""), "attribute")
            described |= {each.arg_name for each in docstring_parser.parse_from_object(base).params}
    assert not parameters - described, "these parameters are not described"

    # A property's summary says what it returns, and a context manager is there for its block.
    is_context_manager = inspect.isgeneratorfunction(getattr(value, "__wrapped__", None))
    if inspect.isroutine(value) and function_of(value) is value and not is_context_manager:
        says_so = docstring_parser.parse(text, docstring_parser.Style.GOOGLE).returns is not None
        assert says_so == (signature.return_annotation not in (None, "None", typing.NoReturn)), "check `Returns:`"


@every_public_object
def test_the_signature_has_real_types(value):
    signature = signature_of(value)
    annotations = {name: each.annotation for name, each in signature.parameters.items() if not name.startswith("_")}
    if not inspect.isclass(value):
        annotations["return"] = signature.return_annotation
    assert not [name for name, each in annotations.items() if each is signature.empty or is_bare_any(each)]


WITH_EXAMPLES = {path: value for value, (path, _) in PUBLIC.items() if ">>>" in docstring_of(value)}


@pytest.mark.parametrize("path", WITH_EXAMPLES)
def test_the_example_runs(path, tmp_path, monkeypatch):
    """An example may assume `import rankcore` and, as with `python -m doctest`, the names of its own module."""
    monkeypatch.chdir(tmp_path)
    value, report = WITH_EXAMPLES[path], []
    names = {"rankcore": rankcore, **vars(inspect.getmodule(function_of(value)))}
    example = doctest.DocTestParser().get_doctest(docstring_of(value), names, path, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(example, out=report.append).failed, "".join(report)
