#include "bindings/cpu_kernels.hpp"
#include "cpu/dispatch.hpp"

using namespace rankcore;
using namespace pybind11::literals;

PYBIND11_MODULE(_native, module) {
  module.attr("COMPILER") = RANKCORE_COMPILER;
  module.def("instruction_sets", [] {
    py::dict usable;
    for (const auto& set : instruction_sets()) usable[set.name.c_str()] = set.usable;
    return usable;
  });
  module.def(
      "choose_instruction_set", [](const std::string& name) { return choose_instruction_set(name).name; }, "name"_a);

  py::class_<CpuKernels> kernels(module, "CpuKernels");
  kernels.def(py::init([](const std::string& instruction_set, int threads, py::object report) {
                require(threads >= 1, "threads must be at least 1");
                return CpuKernels{*choose_instruction_set(instruction_set).kernels, threads, std::move(report)};
              }),
              "instruction_set"_a, "threads"_a, "report"_a);
  bind_selection(kernels);
  bind_greedy(kernels);
  bind_solvers(kernels);
  bind_metrics(kernels);
  bind_race(module);
}
