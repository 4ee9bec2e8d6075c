#pragma once

#include "bindings/convert.hpp"
#include "cpu/context.hpp"

namespace rankcore {

// The object through which Python calls the kernels.
struct CpuKernels {
  const KernelTable& table;
  int threads;
  py::object report;

  // Runs `work(context)` without the GIL.
  template <class Work>
  auto run(Work work) const {
    Monitor monitor = python_monitor(report);
    const py::gil_scoped_release released;
    Team team(threads, monitor);
    return work(Context{table, team});
  }
};

void bind_selection(py::class_<CpuKernels>&);
void bind_greedy(py::class_<CpuKernels>&);
void bind_solvers(py::class_<CpuKernels>&);
void bind_race(py::module_& module);
void bind_metrics(py::class_<CpuKernels>&);

}  // namespace rankcore
