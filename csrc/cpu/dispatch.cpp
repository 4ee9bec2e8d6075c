#include "cpu/dispatch.hpp"

#include <stdexcept>

namespace rankcore {

extern const KernelTable kernels_baseline, kernels_avx2, kernels_avx512, kernels_neon;

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> built{{"baseline", &kernels_baseline, true, true}};
#if defined(__x86_64__)
    // Every processor with AVX2 and FMA also has F16C.
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    built.push_back({"avx2", &kernels_avx2, avx2, true});
    // Intel's processors before Ice Lake, which lack VBMI2, lower their clock sharply for such wide vectors.
    built.push_back({"avx512", &kernels_avx512, avx512, avx512 && __builtin_cpu_supports("avx512vbmi2")});
#elif defined(__aarch64__)
    built.push_back({"neon", &kernels_neon, true, true});
#endif
    return built;
  }();
  return sets;
}

const InstructionSet& choose_instruction_set(const std::string& name) {
  const InstructionSet* chosen = nullptr;
  std::string usable;
  for (const auto& set : instruction_sets()) {
    if (!set.usable) continue;
    usable += (usable.empty() ? "" : ", ") + set.name;
    if (name.empty() ? set.preferred : set.name == name) chosen = &set;
  }
  if (!chosen) throw std::invalid_argument("RANKCORE_SIMD is '" + name + "', but this machine runs only: " + usable);
  return *chosen;
}

}  // namespace rankcore
