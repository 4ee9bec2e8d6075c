#pragma once

#include "bindings/cpu_kernels.hpp"
#include "cpu/greedy/scorer.hpp"

namespace rankcore {

// An objective of `rankcore._kernels.engine` with the rows that it scores. Both must outlive it.
struct Scoring {
  Scoring(py::handle objective, py::handle rows);

  // Runs `work(context, scorer)` without the GIL.
  template <class Work>
  auto run(const CpuKernels& kernels, Work work) const {
    const CpuKernels team{kernels.table, calls_python ? 1 : kernels.threads, kernels.report};
    return team.run([&](const Context& context) { return work(context, *make_scorer(context)); });
  }

  void require_totals(const py::array& given, int64_t subsets = 1) const {
    require(given.size() == subsets * totals, "the totals do not fit the objective");
  }

  int64_t count = 0, totals = 0;
  bool calls_python = false;
  std::function<std::unique_ptr<Scorer>(const Context&)> make_scorer;
};

}  // namespace rankcore
