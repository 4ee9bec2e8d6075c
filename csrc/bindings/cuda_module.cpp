#include "bindings/dlpack.hpp"
#include "bindings/objective.hpp"
#include "bindings/passes.hpp"
#include "cuda/kernels.hpp"
#include "cuda/runtime.hpp"

using namespace rankcore;
using namespace pybind11::literals;

namespace {

// A MatrixView whose values are a `rankcore._matrix.device_array.DeviceArray`.
struct OnDevice {
  explicit OnDevice(const py::handle& view)
      : device(view.attr("values").attr("device").cast<int>()),
        matrix(to_matrix(view, reinterpret_cast<void*>(view.attr("values").attr("address").cast<std::uintptr_t>()))) {
    const Dtype type = matrix.dtype;
    require(matrix.depth == 1 && (type == Dtype::f16 || type == Dtype::bf16 || type == Dtype::f32 ||
                                  type == Dtype::f64 || type == Dtype::u8),
            "the GPU has no kernel for this type");
  }

  // Runs `work()` on the matrix's device, without the GIL.
  template <class Work>
  auto run(Work work) const {
    const py::gil_scoped_release released;
    const cuda::DeviceScope scope(device);
    return work();
  }

  const int device;
  const Matrix matrix;
};

struct Scoring : OnDevice {
  Scoring(py::handle objective, const Totals& totals, py::handle rows, py::handle report)
      : OnDevice(rows),
        terms(to_terms(objective)),
        monitor(python_monitor(report)),
        problem{terms, matrix, rows.attr("vote_error").cast<double>(), totals.data(), monitor} {
    require_totals(totals, terms);
    require(matrix.columns == terms.columns && matrix.rows < int64_t{1} << 31, "the rows do not fit the objective");
  }

  const TermList terms;
  Monitor monitor;
  const cuda::Problem problem;
};

struct Memory {
  int device;
  size_t bytes;
  cuda::DeviceBuffer<char> buffer;
};

template <class T, void (*kScore)(const cuda::Problem&, RowSet, T*)>
Array<T> score_rows(py::handle objective, const Totals& totals, py::handle rows, const Indices& listed,
                    py::handle report) {
  const Scoring scoring(objective, totals, rows, report);
  const RowSet wanted = to_row_set(listed, scoring.matrix.rows);
  Array<T> results(wanted.count);
  T* out = results.mutable_data();
  scoring.run([&] { kScore(scoring.problem, wanted, out); });
  return results;
}

void bind_devices(py::module_& module) {
  module.def("current_device", [] {
    int device;
    cuda::check(cudaGetDevice(&device));
    return device;
  });
  module.def(
      "describe_device",
      [](int device) {
        const cuda::DeviceScope scope(device);
        cuda::require_kernels();
        cudaDeviceProp properties;
        cuda::check(cudaGetDeviceProperties(&properties, device));
        return std::string(properties.name);
      },
      "device"_a);
  module.def(
      "import_dlpack",
      [](py::handle producer, int device) {
        const cuda::DeviceScope scope(device);
        // Stream 1 is the legacy default stream: the producer makes it wait for the work that fills the array.
        const py::capsule capsule = producer.attr("__dlpack__")("stream"_a = 1);
        return py::make_tuple(capsule, describe_dlpack(capsule));
      },
      "producer"_a, "device"_a);

  py::class_<Memory>(module, "Memory", py::module_local())
      .def(py::init([](int device, size_t bytes) {
             const cuda::DeviceScope scope(device);
             return Memory{device, bytes, cuda::DeviceBuffer<char>(bytes)};
           }),
           "device"_a, "size"_a)
      .def_property_readonly("address",
                             [](const Memory& self) { return reinterpret_cast<std::uintptr_t>(self.buffer.data()); })
      .def(
          "write",
          [](const Memory& self, size_t offset, const Array<uint8_t>& bytes) {
            require(offset + bytes.size() <= self.bytes, "the bytes do not fit");
            const py::gil_scoped_release released;
            const cuda::DeviceScope scope(self.device);
            self.buffer.write(offset, reinterpret_cast<const char*>(bytes.data()), bytes.size());
          },
          "offset"_a, "data"_a);
  module.def(
      "gather_rows",
      [](py::handle view, const Array<int64_t>& listed) {
        const OnDevice on(view);
        const RowSet rows = to_row_set(listed, on.matrix.rows);
        const int item_bytes = view.attr("values").attr("dtype").attr("itemsize").cast<int>();
        Array<uint8_t> bytes(rows.count * on.matrix.columns * item_bytes);
        char* out = reinterpret_cast<char*>(bytes.mutable_data());
        on.run([&] { cuda::gather_rows(on.matrix, rows, item_bytes, out); });
        return bytes;
      },
      "view"_a, "rows"_a);
}

void bind_passes(py::module_& module) {
  module.def(
      "summarize",
      [](py::handle view) {
        const OnDevice on(view);
        return from_summary(on.run([&] { return cuda::summarize(on.matrix); }));
      },
      "view"_a);
  module.def(
      "profile_rows",
      [](py::handle view, const Array<int>& best_first, const Array<int64_t>& listed) {
        const OnDevice on(view);
        const int* order = probe_order(best_first, on.matrix);
        const RowSet rows = to_row_set(listed, on.matrix.rows);
        Array<float> profiles({py::ssize_t{kProfileFields}, listed.size()});
        float* out = profiles.mutable_data();
        on.run([&] { cuda::profile_rows(on.matrix, rows, order, out); });
        return profiles;
      },
      "view"_a, "best_first"_a, "rows"_a);
  module.def(
      "scan_pool",
      [](py::handle view, const Array<int>& best_first, py::handle python_rule) {
        const OnDevice on(view);
        const int* order = probe_order(best_first, on.matrix);
        const PoolRule rule = to_pool_rule(python_rule);
        return from_pool_scan(on.run([&] { return cuda::scan_pool(on.matrix, order, rule); }));
      },
      "view"_a, "best_first"_a, "rule"_a);
}

void bind_gains(py::module_& module) {
  module.def("gains", score_rows<double, cuda::exact_gains>, "objective"_a, "totals"_a, "rows"_a, "listed"_a,
             "report"_a);
  module.def("gain_bounds", score_rows<float, cuda::gain_bounds>, "objective"_a, "totals"_a, "rows"_a, "listed"_a,
             "report"_a);
  module.def(
      "add_rows",
      [](py::handle objective, Totals totals, py::handle rows, const Array<int64_t>& listed, py::handle report) {
        const Scoring scoring(objective, totals, rows, report);
        const RowSet added = to_row_set(listed, scoring.matrix.rows);
        double* sums = totals.mutable_data();
        return to_array(scoring.run([&] { return cuda::add_rows(scoring.problem, added, sums); }));
      },
      "objective"_a, "totals"_a.noconvert(), "rows"_a, "listed"_a, "report"_a);
  module.def(
      "maximize",
      [](py::handle objective, Totals totals, py::handle rows, py::handle settings, py::handle report) {
        const Scoring scoring(objective, totals, rows, report);
        const auto optimizer = settings.attr("optimizer").cast<std::string>();
        require(settings.attr("costs").is_none() && optimizer != "approximate-lazy",
                "the GPU has no kernel for these settings");
        const int64_t sample = optimizer == "lazy"    ? 0
                               : optimizer == "naive" ? scoring.matrix.rows
                                                      : settings.attr("sample").cast<int64_t>();
        const auto count = static_cast<int64_t>(settings.attr("budget").cast<double>());
        const auto excluded = settings.attr("excluded").cast<Mask>();
        const bool* skip = per_row(excluded, scoring.matrix.rows);
        const TieBreak ties = to_ties(settings);
        double* sums = totals.mutable_data();
        return from_picks(
            scoring.run([&] { return cuda::maximize(scoring.problem, count, sample, ties, skip, sums); }));
      },
      "objective"_a, "totals"_a.noconvert(), "rows"_a, "settings"_a, "report"_a);
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  module.attr("ARCHITECTURES") = RANKCORE_CUDA_ARCHITECTURES;
  module.attr("MAX_ROW_VALUES") = cuda::kMaxRowValues;
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const cuda::OutOfMemory& error) {
      py::set_error(PyExc_MemoryError, error.what());
    } catch (const cuda::Error& error) {
      py::set_error(py::module_::import("rankcore._matrix.cuda_module").attr("DeviceError"), error.what());
    }
  });
  bind_devices(module);
  bind_passes(module);
  bind_gains(module);
}
