#include "cpu/passes.hpp"

#include <algorithm>
#include <cmath>

#include "core/hash.hpp"

namespace rankcore {
namespace {

int64_t first_bad_row(const Matrix& matrix, RowSet rows) {
  return with_dtype(matrix.dtype, [&](auto stored) -> int64_t {
    for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
      for (int column = 0; column < matrix.columns; ++column) {
        if (!std::isfinite(matrix.cell<decltype(stored)>(matrix.address(row, column)))) return row;
      }
    }
    return -1;
  });
}

// The best `count` rows offered, kept in linear time and twice their memory.
class alignas(64) TopRows {
 public:
  TopRows(int64_t count, Monitor* monitor) : count_(count), monitor_(monitor) {}

  float cutoff() const { return worst_.value; }

  void offer(const RankedRow& row) {
    if (!(row < worst_)) return;
    rows_.push_back(row);
    if (rows_.size() >= 2 * count_ + 1024) trim();
  }

  const std::vector<RankedRow>& trim() {
    if (rows_.size() > count_) {
      uint32_t comparisons = 0;
      std::nth_element(rows_.begin(), rows_.begin() + count_ - 1, rows_.end(), [&](const auto& a, const auto& b) {
        if (monitor_ && ++comparisons % 65536 == 0) monitor_->poll();
        return a < b;
      });
      rows_.resize(count_);
      worst_ = rows_.back();
    }
    return rows_;
  }

 private:
  size_t count_;
  Monitor* monitor_;
  std::vector<RankedRow> rows_;
  RankedRow worst_{-INFINITY, 0, 0};
};

}  // namespace

Summary summarize(const Context& context, const Matrix& matrix, double* block_sums) {
  const Blocks blocks{{0, matrix.rows}, kPassBlockRows};
  const int columns = matrix.columns;
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const Buffer<double> sums(blocks.count() * columns);
  const Buffer<ValueRange> ranges(blocks.count());
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    ranges[block] = context.kernels.sum_columns(matrix, blocks[block], &sums[block * columns], scratch[member]);
  });

  if (block_sums) std::copy_n(sums.data(), blocks.count() * columns, block_sums);

  Summary summary{std::vector<double>(columns), {INFINITY, -INFINITY}};
  for (int64_t block = 0; block < blocks.count(); ++block) {
    bool finite = true;
    for (int column = 0; column < columns; ++column) {
      summary.sums[column] += sums[block * columns + column];
      finite &= std::isfinite(summary.sums[column]);
    }
    summary.range = {lesser(summary.range.low, ranges[block].low), greater(summary.range.high, ranges[block].high)};
    if (!finite) {
      summary.first_bad_row = first_bad_row(matrix, blocks[block]);
      break;
    }
  }
  return summary;
}

void profile_rows(const Context& context, const Matrix& matrix, RowSet rows, const int* best_first, float* profiles) {
  const Blocks blocks{rows, kListedBlockRows};
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    context.kernels.profile_rows(matrix, blocks[block], best_first, profiles + block * blocks.size, rows.count,
                                 scratch[member]);
  });
}

PoolScan scan_pool(const Context& context, const Matrix& matrix, const int* best_first, const PoolRule& rule,
                   ProfileTotals* block_totals) {
  const Blocks blocks{{0, matrix.rows}, kPassBlockRows};
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const PerMember<Candidate> found(context.team, kPassBlockRows);
  std::vector<ProfileTotals> totals(blocks.count());
  std::vector<std::vector<Candidate>> candidates(blocks.count());
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    const int64_t count = context.kernels.scan_pool(matrix, blocks[block], best_first, rule, totals[block],
                                                    found[member], scratch[member]);
    candidates[block].assign(found[member], found[member] + count);
  });

  if (block_totals) std::copy(totals.begin(), totals.end(), block_totals);

  PoolScan scan{};
  size_t count = 0;
  for (const auto& part : candidates) count += part.size();
  scan.candidates.reserve(count);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    scan.totals.add(totals[block]);
    scan.candidates.insert(scan.candidates.end(), candidates[block].begin(), candidates[block].end());
    context.team.monitor().poll();
  }
  return scan;
}

std::vector<RankedRow> top_rows(const Context& context, const Matrix& matrix, const int* best_first, int field,
                                int64_t count, uint64_t seed) {
  const Blocks blocks{{0, matrix.rows}, kPassBlockRows};
  const PerMember<float> scratch(context.team, scratch_floats(matrix));
  const PerMember<float> profiles(context.team, kProfileFields * kPassBlockRows);
  std::vector<TopRows> tops(context.team.size(), TopRows(count, nullptr));
  tops[0] = TopRows(count, &context.team.monitor());
  context.team.run_with_progress(blocks.count(), [&](int64_t block, int member) {
    const RowSet rows = blocks[block];
    context.kernels.profile_rows(matrix, rows, best_first, profiles[member], kPassBlockRows, scratch[member]);
    const float* values = profiles[member] + field * kPassBlockRows;
    for (int64_t k = 0; k < rows.count; ++k) {
      const int64_t row = matrix.first_row + rows.first + k;
      if (values[k] >= tops[member].cutoff()) tops[member].offer({values[k], row_hash(seed, row), row});
    }
  });

  for (size_t member = 1; member < tops.size(); ++member) {
    for (const auto& row : tops[member].trim()) tops[0].offer(row);
  }
  return tops[0].trim();
}

}  // namespace rankcore
