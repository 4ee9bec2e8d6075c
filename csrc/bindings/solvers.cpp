#include "bindings/cpu_kernels.hpp"
#include "cpu/forward_selection.hpp"
#include "cpu/subspace.hpp"

namespace rankcore {
namespace {

py::array gram(const CpuKernels& kernels, py::handle view) {
  const Matrix matrix = to_matrix(view);
  require(matrix.rows > 0 && matrix.columns > 0, "the matrix is empty");
  return to_array(kernels.run([&](const Context& context) { return centred_gram(context, matrix); }))
      .reshape({matrix.columns, matrix.columns});
}

Array<float> lengths(const CpuKernels& kernels, py::handle view, const Array<double>& factor) {
  const Matrix matrix = to_matrix(view);
  require(factor.ndim() == 2 && matrix.columns > 0 && factor.shape(1) == matrix.columns,
          "the factor does not fit the matrix");
  Array<float> result(matrix.rows);
  float* out = result.mutable_data();
  kernels.run([&](const Context& context) {
    squared_lengths(context, matrix, factor.data(), static_cast<int>(factor.shape(0)), out);
  });
  return result;
}

Offsets to_offsets(py::handle view, const Array<int>& probes, const Array<int64_t>& rows) {
  const Matrix matrix = to_matrix(view);
  require(probes.size() > 0, "offsets need a probe");
  require_indices(probes, matrix.columns);
  require_indices(rows, matrix.rows);
  return {matrix, probes.data(), static_cast<int>(probes.size())};
}

py::array gram_of_offsets(const CpuKernels& kernels, py::handle view, const Array<int>& probes,
                          const Array<int64_t>& rows, const Array<double>& shares) {
  const Offsets offsets = to_offsets(view, probes, rows);
  require(shares.size() == rows.size(), "each row needs a share");
  return to_array(kernels.run([&](const Context& context) {
           return offset_gram(context, offsets, {0, rows.size(), rows.data()}, shares.data());
         }))
      .reshape({offsets.count, offsets.count});
}

Array<double> projections(const CpuKernels& kernels, py::handle view, const Array<int>& probes,
                          const Array<int64_t>& rows, const Array<double>& emphasis, const Array<double>& directions) {
  const Offsets offsets = to_offsets(view, probes, rows);
  require(emphasis.size() == offsets.count && directions.ndim() == 2 && directions.shape(1) == offsets.count,
          "the emphasis and the directions need an entry for each probe");
  Array<double> results({2 + directions.shape(0), rows.size()});
  double* out = results.mutable_data();
  kernels.run([&](const Context& context) {
    project_offsets(context, offsets, {0, rows.size(), rows.data()}, emphasis.data(), directions.data(),
                    static_cast<int>(directions.shape(0)), out);
  });
  return results;
}

py::array pick(const CpuKernels& kernels, const Array<float>& features, const double* target, int64_t count,
               Goal goal) {
  require(features.ndim() == 2 && features.size() > 0, "features must be a matrix");
  return to_array(kernels.run([&](const Context& context) {
    return forward_selection(context, features.data(), features.shape(0), static_cast<int>(features.shape(1)), target,
                             count, goal);
  }));
}

py::array pick_volume(const CpuKernels& kernels, const Array<float>& features, int64_t count) {
  return pick(kernels, features, nullptr, count, Goal::volume);
}

template <Goal goal>
py::array pick_toward(const CpuKernels& kernels, const Array<float>& features, const Array<double>& target,
                      int64_t count) {
  require(features.ndim() == 2 && features.shape(1) == target.size(), "features do not fit the target");
  return pick(kernels, features, target.data(), count, goal);
}

}  // namespace

void bind_solvers(py::class_<CpuKernels>& kernels) {
  using namespace pybind11::literals;
  kernels.def("centred_gram", gram, "view"_a);
  kernels.def("squared_lengths", lengths, "view"_a, "factor"_a);
  kernels.def("offset_gram", gram_of_offsets, "view"_a, "probes"_a, "rows"_a, "shares"_a);
  kernels.def("project_offsets", projections, "view"_a, "probes"_a, "rows"_a, "emphasis"_a, "directions"_a);
  kernels.def("volume_selection", pick_volume, "features"_a, "count"_a);
  kernels.def("herding_selection", pick_toward<Goal::herding>, "features"_a, "target"_a, "count"_a);
  kernels.def("forward_selection", pick_toward<Goal::regression>, "features"_a, "target"_a, "count"_a);
}

}  // namespace rankcore
