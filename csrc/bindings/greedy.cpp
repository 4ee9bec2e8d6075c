#include "bindings/objective.hpp"
#include "bindings/scoring.hpp"
#include "cpu/greedy/search.hpp"
#include "cpu/greedy/sieve.hpp"

namespace rankcore {
namespace {

template <class T, void (Scorer::*kScore)(const Subset&, RowSet, T*, int) const>
Array<T> score_rows(const CpuKernels& kernels, py::handle objective, const Totals& totals, py::handle rows,
                    const Indices& listed) {
  const Scoring scoring(objective, rows);
  scoring.require_totals(totals);
  const RowSet wanted = to_row_set(listed, scoring.count);
  Array<T> results(wanted.count);
  T* out = results.mutable_data();
  scoring.run(kernels, [&](const Context& context, const Scorer& scorer) {
    const Subset subset = scorer.load(totals.data(), 0);
    scorer.in_blocks(context.team, wanted, [&](RowSet block, int64_t position, int member) {
      (scorer.*kScore)(subset, block, out + position, member);
      if (member == 0) context.team.monitor().report(static_cast<double>(position + block.count) / wanted.count);
    });
  });
  return results;
}

py::array add_rows(const CpuKernels& kernels, py::handle objective, Totals totals, py::handle rows,
                   const Array<int64_t>& listed) {
  const Scoring scoring(objective, rows);
  scoring.require_totals(totals);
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
  scoring.require_totals(totals);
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
    } else if (optimizer == "approximate-lazy") {
      queued_greedy(search, {true, share});
    } else {
      queued_greedy(search, {optimizer == "first-come", std::nullopt});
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
  scoring.require_totals(totals, count);
  scoring.require_totals(start);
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
