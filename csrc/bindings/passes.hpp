// Conversions for the passes over the matrix.
#pragma once

#include "bindings/convert.hpp"
#include "core/pass_results.hpp"

namespace rankcore {

inline const int* probe_order(const Array<int>& best_first, const Matrix& matrix) {
  require(best_first.size() == matrix.columns && matrix.columns >= 2, "best_first must list all of two or more probes");
  require_indices(best_first, matrix.columns);
  return best_first.data();
}

inline PoolRule to_pool_rule(const py::handle& python_rule) {
  const auto number = [&](const char* name) { return python_rule.attr(name).cast<float>(); };
  return {number("spread_weight"),
          number("frontier_weight"),
          number("unsolved_weight"),
          number("base_interest"),
          number("mass_limit"),
          python_rule.attr("rate").cast<double>(),
          python_rule.attr("seed").cast<uint64_t>()};
}

inline py::tuple from_summary(Summary&& summary) {
  return py::make_tuple(to_array(std::move(summary.sums)), summary.range.low, summary.range.high,
                        summary.first_bad_row);
}

inline py::tuple from_pool_scan(PoolScan&& scan) {
  using namespace pybind11::literals;
  const auto record =
      py::dtype::from_args(py::dict("names"_a = py::make_tuple("row", "draw", "mass"),
                                    "formats"_a = py::make_tuple("i8", "f8", "f4"), "aligned"_a = true));
  return py::make_tuple(to_array(std::move(scan.candidates), record),
                        Array<double>(sizeof scan.totals / sizeof(double), &scan.totals.spread));
}

}  // namespace rankcore
