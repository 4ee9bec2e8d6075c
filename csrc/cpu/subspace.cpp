#include "cpu/subspace.hpp"

#include <algorithm>

namespace rankcore {
namespace {

// A row costs the square of its length, so wide matrices get short blocks.
Blocks blocks_of(RowSet rows, int columns) {
  return {rows, kGramRows * std::clamp<int64_t>((int64_t{1} << 17) / columns / columns, 1, 32)};
}

// `add(rows, gram, member, work)` adds a block's outer products to a lower triangle.
template <class Add>
std::vector<double> summed_gram(const Context& context, RowSet rows, int columns, Add add) {
  const Blocks blocks = blocks_of(rows, columns);
  const int64_t stride = gram_side(columns), entries = stride * stride;
  const PerMember<double> work(context.team, kGramColumnStride * stride);

  // A sum for each block could outgrow the matrix, and one for each thread would round by the thread count. So blocks
  // are dealt in turn to a fixed number of partial sums, of about 32 MiB at most.
  const int64_t parts = lesser(blocks.count(), std::clamp<int64_t>((int64_t{1} << 22) / entries, 1, 64));
  const int64_t spacing = entries + kThreadGapBytes / sizeof(double);
  const Buffer<double> partial(parts * spacing);
  for (int64_t first = 0; first < blocks.count(); first += parts) {
    context.team.run(lesser(parts, blocks.count() - first), [&](int64_t part, int member) {
      if (first == 0) std::fill_n(&partial[part * spacing], entries, 0.0);
      add(blocks[first + part], &partial[part * spacing], member, work[member]);
    });
    context.team.monitor().report(static_cast<double>(first) / blocks.count());
  }

  std::vector<double> gram(int64_t{columns} * columns);
  for (int64_t i = 0; i < columns; ++i) {
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t j = 0; j <= i; ++j) gram[i * columns + j] += partial[part * spacing + i * stride + j];
    }
    for (int64_t j = 0; j < i; ++j) gram[j * columns + i] = gram[i * columns + j];
  }
  return gram;
}

}  // namespace

std::vector<double> centred_gram(const Context& context, const Matrix& matrix) {
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  return summed_gram(context, {0, matrix.rows}, matrix.columns,
                     [&](RowSet rows, double* gram, int member, double* work) {
                       context.kernels.add_gram(matrix, rows, gram, scratch[member], work);
                     });
}

std::vector<double> offset_gram(const Context& context, const Offsets& offsets, RowSet listed, const double* shares) {
  return summed_gram(context, listed, offsets.count, [&](RowSet rows, double* gram, int, double* work) {
    context.kernels.add_offset_gram(offsets, rows, shares + (rows.first - listed.first), gram, work);
  });
}

void project_offsets(const Context& context, const Offsets& offsets, RowSet rows, const double* emphasis,
                     const double* directions, int count, double* results) {
  const Blocks blocks{rows, kListedBlockRows};
  const PerMember<double> work(context.team, int64_t{kTileRows} * offsets.count);
  context.team.run(blocks.count(), [&](int64_t block, int member) {
    context.kernels.project_offsets(offsets, blocks[block], emphasis, directions, count, results + block * blocks.size,
                                    rows.count, work[member]);
  });
}

void squared_lengths(const Context& context, const Matrix& matrix, const double* factor, int rank, float* lengths) {
  const Blocks blocks = blocks_of({0, matrix.rows}, matrix.columns);
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const PerMember<double> work(context.team, int64_t{kTileRows} * matrix.columns);
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    const RowSet rows = blocks[block];
    context.kernels.squared_lengths(matrix, rows, factor, rank, lengths + rows.first, scratch[member], work[member]);
  });
}

}  // namespace rankcore
