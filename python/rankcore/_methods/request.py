"""The checked arguments of a selection, and running it. `select` and `assess` share both."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._cluster import workers_for
from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import Backend, Device, Kernels, Placement
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import ThirdAxis, arrange
from rankcore._matrix.arrays import annotation, unnamed_index
from rankcore._matrix.diverged import without_diverged
from rankcore._matrix.gaps import masked_as_nan, without_gaps
from rankcore._matrix.ids import located, require_distinct
from rankcore._matrix.shards import Shards
from rankcore._matrix.source import Source
from rankcore._matrix.view import LossMatrix, MatrixView
from rankcore._methods import create_method, option_names
from rankcore._methods.base import Choice, Job, Method
from rankcore._methods.budget import checked_budget, within_budget
from rankcore._methods.design import Design
from rankcore._methods.finishing import Origin, finish
from rankcore._methods.linking import learn_link
from rankcore._util.arguments import flag, optional_text, seed_number, whole_number
from rankcore._util.blas import single_threaded_blas
from rankcore._util.progress import Progress
from rankcore.inputs.example_weights import Aggregate, amounts, weighting_of
from rankcore.inputs.matching import EntriesLike, lined_up
from rankcore.inputs.opening import LossesLike, as_table
from rankcore.inputs.probabilities import ProbabilitiesLike, with_probabilities

NAN_MEND = ", or set allow_missing (--allow-missing) if that probe was not run there"


@dataclass(frozen=True)
class Request:
    view: MatrixView
    placement: Placement
    method: str
    options: dict[str, Any]
    weighted: bool
    higher_is_better: bool
    seed: int
    loss_kind: str | None
    example_ids: NDArray[Any] | None
    probe_names: tuple[str, ...] | None
    named_probes: int
    """The number of models, which is below the number of columns if each has several fidelities."""
    own_labels: Any
    own_groups: Any
    """The labels and groups that came with the losses, which those given as arguments override."""
    pandas_index: Any = None
    """That of the examples, if the losses were a DataFrame."""
    example_digests: NDArray[np.uint64] | None = None
    source: Source | None = None
    design: Design = field(default_factory=Design)
    has_guesses: bool = False
    """Whether some losses were missing, so that `view` holds guesses in their place."""
    probabilities: MatrixView | None = None
    demands_link: bool = False
    """Whether the caller passed the probabilities, so that a method which cannot use them is refused."""

    @classmethod
    def checked(
        cls,
        losses: LossesLike,
        *,
        method: str,
        weighted: bool = True,
        higher_is_better: bool | None = None,
        example_axis: int | None = None,
        third_axis: ThirdAxis | None = None,
        labels: EntriesLike | None = None,
        example_ids: EntriesLike | None = None,
        probe_names: ArrayLike | None = None,
        loss_kind: str | None = None,
        tasks: EntriesLike | None = None,
        aggregate: Aggregate = "micro",
        example_weights: EntriesLike | None = None,
        costs: EntriesLike | None = None,
        budget: float | None = None,
        allow_missing: bool = False,
        probabilities: ProbabilitiesLike = None,
        seed: int = 0,
        threads: int | None = None,
        device: Device = "auto",
        backend: Backend = "native",
        cluster: str | None = None,
        **options: Any,
    ) -> Self:
        """Opens the losses and checks their shape. Whatever takes the request does neither again."""
        workers = workers_for(cluster)
        if flag("allow_missing", allow_missing):
            losses = masked_as_nan(losses)
        table = as_table(losses, workers, allow_missing=allow_missing)
        table = with_probabilities(table, probabilities, row_numbers=unnamed_index(losses), allow_missing=allow_missing)
        if table.losses is not losses and example_axis == 1:
            table = table.transposed()
        placement = Placement(table.losses, backend, device, threads, workers)
        given = arrange(placement.admit(table.losses), example_axis, third_axis)
        filled = without_gaps(given) if allow_missing else given
        view = placement.in_pieces(filled)
        loss_kind = optional_text("loss_kind", table.loss_kind if loss_kind is None else loss_kind)

        index = getattr(losses, "columns" if example_axis else "index") if hasattr(losses, "iloc") else None
        ids = lined_up("example_ids", example_ids, table.example_ids, view.examples, index)
        ids = table.example_ids if ids is None else ids
        if ids is not None:
            ids = annotation("example_ids", ids, view.examples, "examples")
        if example_ids is not None:
            require_distinct("example_ids", ids)
        named = np.shape(table.losses)[0 if example_axis else 1] if third_axis else view.probes
        names: Any = table.probe_names if probe_names is None else probe_names
        if names is not None:
            names = tuple(map(str, annotation("probe_names", names, named, "probes")))
        table = replace(table, loss_kind=loss_kind)
        tasks = table.tasks if tasks is None else tasks
        example_weights = table.example_weights if example_weights is None else example_weights
        weighting = weighting_of(view.examples, ids, tasks, aggregate, example_weights, index)
        costs = table.costs if costs is None and budget is not None else costs
        prices = None if costs is None else amounts("costs", costs, view.examples, ids, index)
        if higher_is_better is None:
            higher_is_better = table.stated_direction()  # New names for the probes do not change what they hold.
        return cls(
            view=view,
            placement=placement,
            method=method,
            options={},
            weighted=flag("weighted", weighted),
            higher_is_better=replace(table, probe_names=names).higher_is_better(higher_is_better),
            seed=seed_number(seed),
            loss_kind=loss_kind,
            example_ids=ids,
            probe_names=names,
            named_probes=named,
            own_labels=table.labels,
            own_groups=table.groups,
            pandas_index=index,
            example_digests=table.example_digests,
            source=table.source,
            design=Design(**vars(weighting), costs=prices, budget=checked_budget(budget, prices)),
            has_guesses=filled is not given,
            probabilities=None
            if table.probabilities is None
            else arrange(table.probabilities, example_axis, third_axis),
            demands_link=probabilities is not None and probabilities is not False,
        ).with_method(method, labels, options)

    def for_examples(self, name: str, values: Any) -> Any:
        """Labels or gradients in the order of the examples, where both have ids."""
        return lined_up(name, values, self.example_ids, self.view.examples, self.pandas_index)

    def with_method(self, method: str, labels: Any, options: dict[str, Any]) -> Self:
        """The same input, for this method with these options of its own."""
        if labels is not None or "labels" in option_names(method):
            options = options | {"labels": self.own_labels if labels is None else self.for_examples("labels", labels)}
        if "gradients" in options:
            options = options | {"gradients": self.for_examples("gradients", options["gradients"])}
        if "initial" in options:
            options = options | {"initial": located(options["initial"], self.example_ids)}
        if self.placement.workers.remote and method == "greedy":
            # So that cross-validation, which runs here, has the same objective.
            options = {"optimizer": "lazy"} | options
        return replace(self, method=method, options=options)

    def checked_size(self, size: object) -> int:
        """Also refuses the method's bad options, and jobs past its limits."""
        self._checked_job(size := whole_number("size", size, 1, self.view.examples))
        return size

    def _checked_job(self, size: object) -> tuple[int, Method]:
        """A budget takes the place of `size`."""
        design, selector = self.design, create_method(self.method, self.options)
        if design.budget is not None:
            size = design.size_for_budget(self.weighted)
        size = whole_number("size", size, 1, self.view.examples)
        if design.budget is not None and not selector.takes_budget:
            raise ValueError(f"method {self.method!r} cannot keep to a budget: use 'quadrature' or 'uniform'")
        if design.shares is not None:
            self._check_shares(design.shares, selector, size)
        selector.check(self.view, size)
        return size, selector

    def _check_shares(self, shares: NDArray[np.float64], selector: Method, size: int) -> None:
        figure = "aggregate='macro'" if self.design.aggregate == "macro" else "example_weights"
        if not selector.takes_shares:
            raise ValueError(
                f"method {self.method!r} aims at the plain mean, and so cannot take {figure}: use 'quadrature', "
                "'uniform' or 'stratified'"
            )
        if not self.weighted and self.method != "quadrature":
            raise ValueError(f"the plain mean of a {self.method} sample cannot follow {figure}: keep weighted=True")
        if not self.weighted and size > (most := int((1 + 1e-9) / shares.max())):
            raise ValueError(
                f"with {figure}, one example counts for {shares.max():.3g} of the figure, which is more than in a "
                f"plain mean of {size:,}: keep weighted=True, or pick at most {most:,}"
            )

    def place(self, report: Callable[[float], None]) -> tuple[MatrixView, Kernels]:
        gpu_columns = create_method(self.method, self.options).gpu_columns(self.view.probes)
        return self.placement.place(self.view, gpu_columns, report)

    def on(
        self,
        values: NDArray[Any],
        seed: int,
        options: dict[str, Any],
        design: Design,
        probabilities: NDArray[Any] | None = None,
    ) -> Self:
        """The same request for a part of the matrix."""
        unnamed = replace(self, example_ids=None, example_digests=None, probe_names=None, source=None)
        given = None if probabilities is None else MatrixView(probabilities)
        return replace(unnamed, view=MatrixView(values), seed=seed, options=options, design=design, probabilities=given)

    def select(self, size: object, progress: bool | None) -> Coreset:
        with Progress(progress) as bar, single_threaded_blas():
            return self.finished(*self.choose(size, bar))

    def finished(self, probes: LossMatrix, choice: Choice, origin: Origin) -> Coreset:
        """The coreset, with its link if the probes have probabilities."""
        coreset = finish(probes, choice, origin)
        if self.probabilities is not None and coreset.chances is not None:
            return replace(coreset, link=learn_link(coreset, probes, self.probabilities, self.design))
        if self.probabilities is not None and self.demands_link:
            raise ValueError(
                f"probabilities sharpen a score within its sampling error, and method {self.method!r} draws no random "
                "sample: use the default method, or leave them out"
            )
        return coreset

    def choose(self, size: object, bar: Progress) -> tuple[LossMatrix, Choice, Origin]:
        """Runs the method. The result is what `finish` takes: the probes that did not diverge, and the choice."""
        size, selector = self._checked_job(size)
        bar.stage("Checking losses")
        view, kernels = self.place(bar.report)
        if isinstance(view.values, Shards):
            view.values.needed_next.append(selector.first_rows(view.examples, self.seed))
        matrix = self.design.with_figures(normalise(view, self.higher_is_better, kernels, NAN_MEND))
        sound = without_diverged(matrix)
        seen = sound if selector.ignores_diverged_probes else matrix
        choice = selector.choose(Job(seen, size, self.weighted, self.seed, kernels, bar, self.design))
        if self.design.costs is not None and self.design.budget is not None and size < view.examples:
            assert choice.chances is not None
            rng = np.random.default_rng([self.seed, 2])
            kept, chances = within_budget(self.design.costs[choice.indices], choice.chances, self.design.budget, rng)
            choice = replace(choice, indices=choice.indices[kept], chances=chances)
        noted = {"example_weights": True} if self.design.has_example_weights else {}
        origin = Origin(
            n=view.examples,
            method=self.method,
            options={"weighted": self.weighted, **selector.recorded_options(), **noted},
            seed=self.seed,
            higher_is_better=self.higher_is_better,
            loss_kind=self.loss_kind,
            probe_names=self.probe_names,
            example_ids=self.example_ids,
            example_digests=self.example_digests,
            source=self.source,
            design=self.design,
        )
        return sound, choice, origin
