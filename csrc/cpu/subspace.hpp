// Threaded passes over the rows centred over the probes, or offset by one of them. The thread count changes nothing.
#pragma once

#include <vector>

#include "cpu/context.hpp"

namespace rankcore {

// The sum of the centred rows' outer products: columns x columns.
std::vector<double> centred_gram(const Context&, const Matrix&);

// The sum of the offsets' outer products, each times its row's share.
std::vector<double> offset_gram(const Context&, const Offsets&, RowSet, const double* shares);

// Writes 2 + `count` results for each row, as the kernel of this name does, with a stride of `rows.count`.
void project_offsets(const Context&, const Offsets&, RowSet, const double* emphasis, const double* directions,
                     int count, double* results);

// Writes the squared length of `factor` times each centred row. `factor` is rank x columns, and upper triangular.
void squared_lengths(const Context&, const Matrix&, const double* factor, int rank, float* lengths);

}  // namespace rankcore
