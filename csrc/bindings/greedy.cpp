#include "bindings/cpu_kernels.hpp"
#include "bindings/objective.hpp"
#include "cpu/greedy/search.hpp"
#include "cpu/greedy/sieve.hpp"

namespace rankcore {
namespace {

// An objective with the rows that it scores: a `DenseRows` or `SparseRows` of `rankcore._kernels.engine.rows`.
class Scoring {
 public:
  Scoring(py::handle objective, py::handle rows) : terms(to_terms(objective)) {
    if (py::hasattr(rows, "starts")) {
      const auto starts = exactly<int64_t>(rows.attr("starts"));
      sparse_ = {starts.size() - 1, exactly<double>(rows.attr("values")).data(),
                 exactly<int>(rows.attr("columns")).data(), starts.data()};
      count = sparse_->rows;
    } else {
      dense_ = to_matrix(rows);
      vote_error_ = rows.attr("vote_error").cast<double>();
      require(dense_.columns == terms.columns, "the rows do not fit the objective");
      count = dense_.rows;
    }
    require(count < int64_t{1} << 31, "the greedy engine takes fewer than 2^31 rows");
  }

  // Runs `work(context, scorer)` without the GIL.
  template <class Work>
  auto run(const CpuKernels& kernels, Work work) const {
    return kernels.run([&](const Context& context) {
      return work(context,
                  *(sparse_ ? Scorer::sparse(terms, *sparse_) : Scorer::dense(context, terms, dense_, vote_error_)));
    });
  }

  const TermList terms;
  int64_t count;

 private:
  // A converted copy would not outlive the pointer to it.
  template <class T>
  static Array<T> exactly(const py::object& values) {
    require(py::isinstance<Array<T>>(values), "sparse rows need contiguous float64, int32 and int64 arrays");
    return values;
  }

  std::optional<SparseMatrix> sparse_;
  Matrix dense_{};
  double vote_error_ = 0;
};

template <class T, void (Scorer::*kScore)(const Subset&, RowSet, T*, int) const>
Array<T> score_rows(const CpuKernels& kernels, py::handle objective, const Totals& totals, py::handle rows,
                    const Indices& listed) {
  const Scoring scoring(objective, rows);
  require_totals(totals, scoring.terms);
  const RowSet wanted = to_row_set(listed, scoring.count);
  Array<T> results(wanted.count);
  T* out = results.mutable_data();
  scoring.run(kernels, [&](const Context& context, const Scorer& scorer) {
    const Subset subset = scorer.load(totals.data(), 0);
    const Blocks blocks{wanted, 4 * scorer.task_rows()};
    context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
      (scorer.*kScore)(subset, blocks[block], out + block * blocks.size, member);
    });
  });
  return results;
}

py::array add_rows(const CpuKernels& kernels, py::handle objective, Totals totals, py::handle rows,
                   const Array<int64_t>& listed) {
  const Scoring scoring(objective, rows);
  require_totals(totals, scoring.terms);
  require_indices(listed, scoring.count);
  double* sums = totals.mutable_data();
  return to_array(scoring.run(kernels, [&](const Context& context, const Scorer& scorer) {
    Subset subset = scorer.load(sums, 0);
    std::vector<double> gains;
    for (int64_t k = 0; k < listed.size(); ++k) {
      gains.push_back(scorer.gain(subset, listed.data()[k], 0));
      scorer.add(subset, listed.data()[k], 0);
      context.team.monitor().poll();
    }
    scorer.store(subset, sums);
    return gains;
  }));
}

py::tuple maximize(const CpuKernels& kernels, py::handle objective, Totals totals, py::handle rows,
                   py::handle settings) {
  const Scoring scoring(objective, rows);
  require_totals(totals, scoring.terms);
  const auto optimizer = settings.attr("optimizer").cast<std::string>();
  const auto costs = settings.attr("costs").cast<Costs>();
  const auto excluded = settings.attr("excluded").cast<Mask>();
  const TieBreak ties = to_ties(settings);
  const auto budget = settings.attr("budget").cast<double>(), share = settings.attr("share").cast<double>();
  const auto sample = settings.attr("sample").cast<int64_t>();
  const double* cost = per_row(costs, scoring.count);
  const bool* skip = per_row(excluded, scoring.count);
  double* sums = totals.mutable_data();
  return from_picks(scoring.run(kernels, [&](const Context& context, const Scorer& scorer) {
    Subset subset = scorer.load(sums, 0);
    Search search{context, scorer, subset, cost, budget, ties, skip};
    if (optimizer == "lazy") {
      lazy_greedy(search);
    } else if (optimizer == "naive") {
      naive_greedy(search);
    } else if (optimizer == "stochastic") {
      stochastic_greedy(search, sample);
    } else {
      approximate_lazy_greedy(search, share);
    }
    scorer.store(subset, sums);
    return std::move(search.picks);
  }));
}

py::list feed(const CpuKernels& kernels, py::handle objective, Totals sieves, Totals totals, const Totals& start,
              py::handle rows, double budget, const Costs& costs, const Mask& excluded) {
  const Scoring scoring(objective, rows);
  require(sieves.ndim() == 2 && sieves.shape(1) == 4, "a sieve is a target, a floor, a value and a cost");
  const int64_t count = sieves.shape(0);
  require_totals(totals, scoring.terms, count);
  require_totals(start, scoring.terms);
  auto* states = reinterpret_cast<Sieve*>(sieves.mutable_data());
  double* sums = totals.mutable_data();
  const double* cost = per_row(costs, scoring.count);
  const bool* skip = per_row(excluded, scoring.count);
  auto accepted = scoring.run(kernels, [&](const Context& context, const Scorer& scorer) {
    return feed_sieves(context, scorer, states, count, sums, start.size(), start.data(), cost, skip, budget);
  });
  py::list result;
  for (Picks& picks : accepted) result.append(from_picks(std::move(picks)));
  return result;
}

}  // namespace

void bind_greedy(py::class_<CpuKernels>& kernels) {
  using namespace pybind11::literals;
  kernels.def("gains", score_rows<double, &Scorer::gains>, "objective"_a, "totals"_a, "rows"_a, "listed"_a);
  kernels.def("gain_bounds", score_rows<float, &Scorer::bounds>, "objective"_a, "totals"_a, "rows"_a, "listed"_a);
  kernels.def("add_rows", add_rows, "objective"_a, "totals"_a.noconvert(), "rows"_a, "listed"_a);
  kernels.def("maximize", maximize, "objective"_a, "totals"_a.noconvert(), "rows"_a, "settings"_a);
  kernels.def("feed_sieves", feed, "objective"_a, "sieves"_a.noconvert(), "totals"_a.noconvert(), "start"_a, "rows"_a,
              "budget"_a, "costs"_a, "excluded"_a);
}

}  // namespace rankcore
