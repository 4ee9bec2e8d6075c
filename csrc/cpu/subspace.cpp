#include "cpu/subspace.hpp"

#include <algorithm>

namespace rankcore {
namespace {

// A row costs the square of its length, so wide matrices get short blocks.
Blocks blocks_of(const Matrix& matrix) {
  const int64_t runs = (int64_t{1} << 17) / matrix.columns / matrix.columns;
  return {{0, matrix.rows}, kGramRows * std::clamp<int64_t>(runs, 1, 32)};
}

}  // namespace

std::vector<double> centred_gram(const Context& context, const Matrix& matrix) {
  const Blocks blocks = blocks_of(matrix);
  const int64_t columns = matrix.columns, stride = gram_side(matrix.columns), entries = stride * stride;
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const PerMember<double> work(context.team, kGramColumnStride * stride);

  // A sum for each block could outgrow the matrix, and one for each thread would round by the thread count. So blocks
  // are dealt in turn to a fixed number of partial sums, of about 32 MiB at most.
  const int64_t parts = lesser(blocks.count(), std::clamp<int64_t>((int64_t{1} << 22) / (columns * columns), 1, 64));
  const Buffer<double> partial(parts * entries);
  std::fill_n(partial.data(), parts * entries, 0.0);
  for (int64_t first = 0; first < blocks.count(); first += parts) {
    context.team.run(lesser(parts, blocks.count() - first), [&](int64_t part, int member) {
      context.kernels.add_gram(matrix, blocks[first + part], &partial[part * entries], scratch[member], work[member]);
    });
    context.team.monitor().report(static_cast<double>(first) / blocks.count());
  }

  std::vector<double> gram(columns * columns);
  for (int64_t i = 0; i < columns; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      for (int64_t part = 0; part < parts; ++part) gram[i * columns + j] += partial[part * entries + i * stride + j];
      gram[j * columns + i] = gram[i * columns + j];
    }
  }
  return gram;
}

void squared_lengths(const Context& context, const Matrix& matrix, const double* factor, int rank, float* lengths) {
  const Blocks blocks = blocks_of(matrix);
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const PerMember<double> work(context.team, int64_t{kTileRows} * matrix.columns);
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    const RowSet rows = blocks[block];
    context.kernels.squared_lengths(matrix, rows, factor, rank, lengths + rows.first, scratch[member], work[member]);
  });
}

}  // namespace rankcore
