// Objectives on a matrix of similarities. The totals hold one number for each column.
#pragma once

#include "cpu/greedy/scorer.hpp"
#include "cpu/greedy/similarities.hpp"

namespace rankcore {

// What is known about a matrix without reading it.
struct Foreknown {
  const double* row_sums;  // Or null. They spare a pass over the matrix while no similarity is cut off.
  double ceiling;          // No similarity is above this, nor below 0.
  bool whole;              // Every similarity is a whole number.
};

// The sum over columns of the largest similarity to a chosen row, or with `caps`, of the capped sum of them.
std::unique_ptr<Scorer> coverage_scorer(std::unique_ptr<Similarities>, const double* caps, Foreknown);

// A row gains its worth, less twice its similarity to the chosen rows. The matrix is square.
std::unique_ptr<Scorer> cut_scorer(std::unique_ptr<Similarities>, const double* worths);

}  // namespace rankcore
