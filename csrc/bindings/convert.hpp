// Conversions between Python objects and the core's types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "core/matrix.hpp"
#include "core/monitor.hpp"

namespace rankcore {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

template <class T>
void require_indices(const Array<T>& indices, int64_t end) {
  const auto inside = [&](T index) { return index >= 0 && index < end; };
  require(std::all_of(indices.data(), indices.data() + indices.size(), inside), "an index is out of range");
}

// A numpy array that takes over the vector's memory.
template <class T>
py::array to_array(std::vector<T>&& values, const py::dtype& dtype = py::dtype::of<T>()) {
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
  return py::array(dtype, {static_cast<py::ssize_t>(owned->size())}, {}, owned->data(), owner);
}

inline Dtype dtype_named(const std::string& name) {
  static const std::map<std::string, Dtype> dtypes = {
      {"float16", Dtype::f16}, {"bfloat16", Dtype::bf16}, {"float32", Dtype::f32}, {"float64", Dtype::f64},
      {"int8", Dtype::i8},     {"int16", Dtype::i16},     {"int32", Dtype::i32},   {"int64", Dtype::i64},
      {"uint8", Dtype::u8},    {"uint16", Dtype::u16},    {"uint32", Dtype::u32},  {"uint64", Dtype::u64},
      {"bool", Dtype::u8}};
  const auto found = dtypes.find(name);
  if (found == dtypes.end()) throw py::type_error("no kernel reads " + name);
  return found->second;
}

// The layout of a `rankcore._matrix.view.MatrixView`, whose values start at `data`.
inline Matrix to_matrix(const py::handle& view, const void* data) {
  const py::object values = view.attr("values");
  const auto shape = values.attr("shape").cast<std::vector<int64_t>>();
  const auto strides = values.attr("strides").cast<std::vector<int64_t>>();
  require(shape.size() == 2 || shape.size() == 3, "a matrix has two or three axes");
  const bool deep = shape.size() == 3;
  return {static_cast<const char*>(data),
          dtype_named(values.attr("dtype").attr("name").cast<std::string>()),
          shape[0],
          static_cast<int>(shape[1]),
          deep ? static_cast<int>(shape[2]) : 1,
          strides[0],
          strides[1],
          deep ? strides[2] : 0,
          view.attr("scale").cast<double>(),
          view.attr("shift").cast<double>()};
}

// A matrix in host memory, valid while the view lives.
inline Matrix to_matrix(const py::handle& view) {
  require(py::isinstance<py::array>(view.attr("values")), "the CPU kernels need a numpy array");
  return to_matrix(view, view.attr("values").cast<py::array>().data());
}

// A monitor for work without the GIL: it raises on Ctrl-C, and passes progress to `report` unless that is None.
inline Monitor python_monitor(py::handle report) {
  return Monitor([report](double done) {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (!report.is_none()) report(done);
  });
}

}  // namespace rankcore
