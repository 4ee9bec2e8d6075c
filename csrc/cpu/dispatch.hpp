#pragma once

#include <string>
#include <vector>

#include "cpu/kernel_table.hpp"

namespace rankcore {

struct InstructionSet {
  std::string name;
  const KernelTable* kernels;
  bool usable;     // This processor has it.
  bool preferred;  // It beats the narrower sets on this processor.
};

// Those in this build, narrowest first.
const std::vector<InstructionSet>& instruction_sets();

// An empty name gives the widest set that is usable and preferred.
const InstructionSet& choose_instruction_set(const std::string& name);

}  // namespace rankcore
