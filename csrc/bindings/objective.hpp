// Conversions for the greedy engine's calls.
#pragma once

#include <optional>

#include "bindings/convert.hpp"
#include "core/picks.hpp"
#include "core/term_list.hpp"

namespace rankcore {

using Indices = std::optional<Array<int64_t>>;
using Costs = std::optional<Array<double>>;
using Mask = std::optional<Array<bool>>;
using Totals = py::array_t<double, py::array::c_style>;

template <class T>
std::vector<T> to_vector(const py::handle& values) {
  const auto array = values.cast<Array<T>>();
  return {array.data(), array.data() + array.size()};
}

// From a `rankcore._kernels.engine.objective.GreedyObjective`.
inline TermList to_terms(const py::handle& objective) {
  static const std::map<std::string, Shape> shapes = {
      {"split", Shape::split}, {"aligned", Shape::aligned}, {"hinge", Shape::hinge}, {"absolute", Shape::absolute}};
  static const std::map<std::string, Concave> concaves = {{"sqrt", Concave::sqrt},
                                                          {"log", Concave::log},
                                                          {"cap", Concave::cap},
                                                          {"sigmoid", Concave::sigmoid},
                                                          {"custom", Concave::custom}};
  const py::object concave = objective.attr("concave");
  const Curve curve{shapes.at(objective.attr("shape").cast<std::string>()),
                    concaves.at(concave.attr("name").cast<std::string>()), concave.attr("parameter").cast<double>(),
                    reinterpret_cast<double (*)(double)>(concave.attr("address").cast<std::uintptr_t>())};
  TermList terms{curve,
                 to_vector<int>(objective.attr("first")),
                 to_vector<int>(objective.attr("second")),
                 to_vector<double>(objective.attr("weights")),
                 objective.attr("columns").cast<int>(),
                 to_vector<double>(objective.attr("basis"))};
  require(terms.columns > 0 && terms.rank() <= terms.columns && terms.count() > 0,
          "an objective needs columns and terms");
  for (const auto* ends : {&terms.first, &terms.second}) {
    const auto inside = [&](int value) { return value >= 0 && value <= terms.columns + terms.rank(); };
    require(ends->size() == terms.weight.size() && std::all_of(ends->begin(), ends->end(), inside),
            "a term is out of range");
  }
  return terms;
}

inline void require_totals(const Totals& totals, const TermList& terms, int64_t subsets = 1) {
  require(totals.size() == subsets * terms.curve.sides() * terms.count(), "the totals do not fit the objective");
}

template <class T>
const T* per_row(const std::optional<Array<T>>& values, int64_t rows) {
  require(!values || values->size() == rows, "an array needs one entry for each row");
  return values ? values->data() : nullptr;
}

inline RowSet to_row_set(const std::optional<Array<int64_t>>& listed, int64_t rows) {
  if (!listed) return {0, rows};
  require_indices(*listed, rows);
  return {0, listed->size(), listed->data()};
}

// From a `rankcore._kernels.engine.objective.OptimizerSettings`.
inline TieBreak to_ties(const py::handle& settings) {
  const auto seed = settings.attr("seed").cast<std::optional<uint64_t>>();
  return {seed.has_value(), seed.value_or(0)};
}

inline py::tuple from_picks(Picks&& picks) {
  return py::make_tuple(to_array(std::move(picks.rows)), to_array(std::move(picks.gains)), picks.evaluations);
}

}  // namespace rankcore
