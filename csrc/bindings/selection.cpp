#include "bindings/cpu_kernels.hpp"
#include "bindings/passes.hpp"
#include "cpu/balanced_sample.hpp"
#include "cpu/passes.hpp"

namespace rankcore {
namespace {

py::tuple summarize_matrix(const CpuKernels& kernels, py::handle view) {
  const Matrix matrix = to_matrix(view);
  return from_summary(kernels.run([&](const Context& context) { return summarize(context, matrix); }));
}

Array<float> profile(const CpuKernels& kernels, py::handle view, const Array<int>& best_first,
                     const Array<int64_t>& rows) {
  const Matrix matrix = to_matrix(view);
  const int* order = probe_order(best_first, matrix);
  require_indices(rows, matrix.rows);
  Array<float> profiles({py::ssize_t{kProfileFields}, rows.size()});
  float* out = profiles.mutable_data();
  kernels.run(
      [&](const Context& context) { profile_rows(context, matrix, {0, rows.size(), rows.data()}, order, out); });
  return profiles;
}

py::tuple scan(const CpuKernels& kernels, py::handle view, const Array<int>& best_first, py::handle python_rule) {
  const Matrix matrix = to_matrix(view);
  const int* order = probe_order(best_first, matrix);
  const PoolRule rule = to_pool_rule(python_rule);
  return from_pool_scan(kernels.run([&](const Context& context) { return scan_pool(context, matrix, order, rule); }));
}

Matrix to_part(py::handle view, int64_t first_row) {
  require(first_row >= 0 && first_row % kPassBlockRows == 0, "a part must start with a block");
  Matrix matrix = to_matrix(view);
  matrix.first_row = first_row;
  return matrix;
}

py::tuple summarize_part(const CpuKernels& kernels, py::handle view) {
  const Matrix matrix = to_matrix(view);
  Array<double> sums({ceil_div(matrix.rows, kPassBlockRows), int64_t{matrix.columns}});
  double* out = sums.mutable_data();
  const Summary summary = kernels.run([&](const Context& context) { return summarize(context, matrix, out); });
  return py::make_tuple(sums, summary.range.low, summary.range.high, summary.first_bad_row);
}

py::list scan_part(const CpuKernels& kernels, py::handle view, int64_t first_row, const Array<int>& best_first,
                   py::handle python_rule) {
  const Matrix matrix = to_part(view, first_row);
  const int* order = probe_order(best_first, matrix);
  const PoolRule rule = to_pool_rule(python_rule);
  Array<double> totals({ceil_div(matrix.rows, kPassBlockRows), int64_t{sizeof(ProfileTotals) / sizeof(double)}});
  auto* out = reinterpret_cast<ProfileTotals*>(totals.mutable_data());
  py::list results =
      from_pool_scan(kernels.run([&](const Context& context) { return scan_pool(context, matrix, order, rule, out); }));
  results[results.size() - 1] = totals;
  return results;
}

py::array top_part(const CpuKernels& kernels, py::handle view, int64_t first_row, const Array<int>& best_first,
                   int field, int64_t count, uint64_t seed) {
  using namespace pybind11::literals;
  const Matrix matrix = to_part(view, first_row);
  const int* order = probe_order(best_first, matrix);
  require(field >= 0 && field < kProfileFields && count >= 1, "no such profile field or count");
  const auto record =
      py::dtype::from_args(py::dict("names"_a = py::make_tuple("value", "hash", "row"),
                                    "formats"_a = py::make_tuple("f4", "u8", "i8"), "aligned"_a = true));
  return to_array(
      kernels.run([&](const Context& context) { return top_rows(context, matrix, order, field, count, seed); }),
      record);
}

py::object top(const CpuKernels& kernels, py::handle view, const Array<int>& best_first, int field, int64_t count,
               uint64_t seed) {
  return top_part(kernels, view, 0, best_first, field, count, seed)[py::str("row")];
}

py::array balanced(const CpuKernels& kernels, const Array<double>& chances, const Array<int8_t>& features,
                   uint64_t seed) {
  require(features.ndim() == 2 && features.shape(0) == chances.size(), "features must have a row for each chance");
  return to_array(kernels.run([&](const Context& context) {
    return balanced_sample(context, chances.data(), features.data(), chances.size(),
                           static_cast<int>(features.shape(1)), seed);
  }));
}

}  // namespace

void bind_selection(py::class_<CpuKernels>& kernels) {
  using namespace pybind11::literals;
  kernels.def("summarize", summarize_matrix, "view"_a);
  kernels.def("profile_rows", profile, "view"_a, "best_first"_a, "rows"_a);
  kernels.def("scan_pool", scan, "view"_a, "best_first"_a, "rule"_a);
  kernels.def("top_rows", top, "view"_a, "best_first"_a, "field"_a, "count"_a, "seed"_a);
  kernels.attr("BLOCK_ROWS") = kPassBlockRows;
  kernels.def("summarize_part", summarize_part, "view"_a);
  kernels.def("scan_part", scan_part, "view"_a, "first_row"_a, "best_first"_a, "rule"_a);
  kernels.def("top_part", top_part, "view"_a, "first_row"_a, "best_first"_a, "field"_a, "count"_a, "seed"_a);
  kernels.def("balanced_sample", balanced, "chances"_a, "features"_a, "seed"_a);
}

}  // namespace rankcore
