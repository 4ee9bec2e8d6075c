// The cube method of Deville and Tillé: a random sample in which each row has exactly its given chance, and whose
// features add up to nearly their expected totals.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/context.hpp"

namespace rankcore {

// The chances sum to a whole number, which is the sample's size. `features` is [row][dimension], small whole numbers
// with the most important first. Rows are decided in their order, so the sample is also spread evenly along it.
std::vector<int64_t> balanced_sample(const Context&, const double* chances, const int8_t* features, int64_t rows,
                                     int dimensions, uint64_t seed);

}  // namespace rankcore
