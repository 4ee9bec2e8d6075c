// The default method's passes over the matrix.
#include <algorithm>
#include <cfloat>

#include "core/hash.hpp"
#include "cuda/block.cuh"
#include "cuda/kernels.hpp"

namespace rankcore::cuda {
namespace {

// The same on every card, since it sets the order of the sums.
constexpr int64_t kMaxBlocks = 2048;
constexpr Counter kNoRow = ~Counter{0};

__global__ void do_nothing() {}

__global__ void gather(const Matrix matrix, const RowSet rows, int item_bytes, char* out) {
  for (int64_t item = grid_thread(); item < rows.count * matrix.columns; item += grid_threads()) {
    const char* source = matrix.address(rows[item / matrix.columns], static_cast<int>(item % matrix.columns));
    for (int byte = 0; byte < item_bytes; ++byte) out[item * item_bytes + byte] = source[byte];
  }
}

// Each block takes one slab of rows. Its threads lie side by side over the columns, in as many lines as fit.
RANKCORE_KERNEL
sum_columns(const Matrix matrix, int64_t slab_rows, double* sums, ValueRange* ranges, Counter* first_bad_row) {
  const int width = lesser<int>(matrix.columns, blockDim.x), lines = blockDim.x / width, line = threadIdx.x / width;
  const int64_t first = blockIdx.x * slab_rows, end = lesser(first + slab_rows, matrix.rows);
  double* partials = shared_as<double>();
  ValueRange range{DBL_MAX, -DBL_MAX};
  Counter bad_row = kNoRow;
  for (int start = 0; start < matrix.columns; start += width) {
    const int column = start + threadIdx.x % width;
    double sum = 0;
    if (line < lines && column < matrix.columns) {
      with_reader(matrix.dtype, [&](auto read) {
#pragma unroll 4
        for (int64_t row = first + line; row < end; row += lines) {
          const double cell = read(matrix.address(row, column));
          sum += cell;
          range = {lesser(range.low, cell), greater(range.high, cell)};
          if (!(fabs(cell) <= DBL_MAX)) bad_row = lesser<Counter>(bad_row, row);
        }
      });
    }
    partials[threadIdx.x] = sum;
    __syncthreads();
    if (line == 0 && column < matrix.columns) {
      for (int other = 1; other < lines; ++other) sum += partials[other * width + threadIdx.x];
      sums[int64_t{blockIdx.x} * matrix.columns + column] = sum;
    }
    __syncthreads();
  }
  if (bad_row != kNoRow) atomicMin(first_bad_row, bad_row);
  range = reduce_block(
      range, [](ValueRange a, ValueRange b) { return ValueRange{lesser(a.low, b.low), greater(a.high, b.high)}; });
  if (threadIdx.x == 0) ranges[blockIdx.x] = range;
}

// Rows that a block stages in shared memory with coalesced loads, to profile one in each thread.
struct Staging {
  Matrix matrix;
  RowSet rows;
  const int* best_first;
  int tile_rows, pitch;  // An odd pitch keeps the threads in different banks.

  static Staging plan(const Matrix& matrix, RowSet rows, const int* best_first) {
    const int pitch = matrix.columns | 1, fitting = static_cast<int>(kSharedBytes / sizeof(float)) / pitch;
    if (fitting < 1) throw std::invalid_argument("too many probes for the GPU");
    return {matrix, rows, best_first, fitting >= kWarp ? lesser(fitting / kWarp * kWarp, kBlockThreads) : fitting,
            pitch};
  }

  Launch launch() const {
    const size_t bytes = sizeof(float) * tile_rows * pitch;
    return {lesser(ceil_div(rows.count, tile_rows), kMaxBlocks), kBlockThreads,
            greater(bytes, kBlockThreads * sizeof(ProfileTotals))};
  }

  // Calls visit(position, profile) for each of this thread's rows.
  template <class Visitor>
  __device__ __forceinline__ void for_each_profile(Visitor visit) const {
    float* tile = shared_as<float>();
    const bool by_column = llabs(matrix.row_stride) < llabs(matrix.column_stride);
    for (int64_t start = int64_t{blockIdx.x} * tile_rows; start < rows.count; start += int64_t{gridDim.x} * tile_rows) {
      const unsigned count = static_cast<unsigned>(lesser<int64_t>(tile_rows, rows.count - start));
      const unsigned fast = by_column ? count : matrix.columns;
      __syncthreads();
      with_reader(matrix.dtype, [&](auto read) {
#pragma unroll 4
        for (unsigned item = threadIdx.x; item < count * matrix.columns; item += blockDim.x) {
          const unsigned row = by_column ? item % fast : item / fast, column = by_column ? item / fast : item % fast;
          const double cell = read(matrix.address(rows[start + row], column));
          tile[row * pitch + column] = static_cast<float>(cell * matrix.scale - matrix.shift);
        }
      });
      __syncthreads();
      if (threadIdx.x < count) {
        const float* row = tile + threadIdx.x * pitch;
        visit(start + threadIdx.x, profile_row<float>([&](int rank) { return row[best_first[rank]]; }, matrix.columns));
      }
    }
  }
};

RANKCORE_KERNEL write_profiles(const Staging staging, float* profiles) {
  staging.for_each_profile([&](int64_t position, const RowProfile<float>& row) {
    const float fields[kProfileFields] = {row.difficulty, row.spread,  row.frontier,
                                          row.unsolved,   row.leaders, row.leader_spread};
    for (int field = 0; field < kProfileFields; ++field)
      profiles[field * staging.rows.count + position] = fields[field];
  });
}

// `found` counts the candidates, and may pass the capacity.
RANKCORE_KERNEL scan_rows(const Staging staging, const PoolRule rule, Counter* found, ProfileTotals* block_totals,
                          Candidate* candidates, Counter capacity) {
  ProfileTotals totals{};
  staging.for_each_profile([&](int64_t row, const RowProfile<float>& profile) {
    const float mass = row_mass(profile, rule);
    totals.add({profile.spread, profile.frontier, profile.unsolved, mass});
    const double draw = row_draw(rule.seed, row);
    if (draw < rule.rate * mass) {
      const Counter slot = atomicAdd(found, Counter{1});
      if (slot < capacity) candidates[slot] = {row, draw, mass};
    }
  });
  __syncthreads();
  totals = reduce_block(totals, [](ProfileTotals a, const ProfileTotals& b) { return a.add(b), a; });
  if (threadIdx.x == 0) block_totals[blockIdx.x] = totals;
}

}  // namespace

void require_kernels() { Launch{1, kWarp}(do_nothing); }

void gather_rows(const Matrix& matrix, RowSet rows, int item_bytes, char* out) {
  const int64_t items = rows.count * matrix.columns;
  const DeviceRows wanted(rows);
  const DeviceBuffer<char> gathered(items * item_bytes);
  Launch{lesser(ceil_div(items, kBlockThreads), kMaxBlocks), kBlockThreads}(gather, matrix, wanted.set(), item_bytes,
                                                                            gathered.data());
  gathered.read(0, out, items * item_bytes);
}

Summary summarize(const Matrix& matrix) {
  const int64_t slab_rows = greater<int64_t>(ceil_div(matrix.rows, kMaxBlocks), 256),
                slabs = ceil_div(matrix.rows, slab_rows);
  const DeviceBuffer<double> sums(slabs * matrix.columns);
  const DeviceBuffer<ValueRange> ranges(slabs);
  const DeviceBuffer<Counter> first_bad_row(std::vector<Counter>{kNoRow});
  Launch{slabs, kBlockThreads, kBlockThreads * sizeof(ValueRange)}(sum_columns, matrix, slab_rows, sums.data(),
                                                                   ranges.data(), first_bad_row.data());

  Summary summary{
      std::vector<double>(matrix.columns), {DBL_MAX, -DBL_MAX}, static_cast<int64_t>(first_bad_row.read(1)[0])};
  const std::vector<double> partials = sums.read(slabs * matrix.columns);
  for (size_t k = 0; k < partials.size(); ++k) summary.sums[k % matrix.columns] += partials[k];
  for (const ValueRange& range : ranges.read(slabs)) {
    summary.range = {lesser(summary.range.low, range.low), greater(summary.range.high, range.high)};
  }
  return summary;
}

void profile_rows(const Matrix& matrix, RowSet rows, const int* best_first, float* profiles) {
  const DeviceRows wanted(rows);
  const DeviceBuffer<int> order(best_first, matrix.columns);
  const DeviceBuffer<float> out(kProfileFields * rows.count);
  const Staging staging = Staging::plan(matrix, wanted.set(), order.data());
  staging.launch()(write_profiles, staging, out.data());
  out.read(0, profiles, kProfileFields * rows.count);
}

PoolScan scan_pool(const Matrix& matrix, const int* best_first, const PoolRule& rule) {
  const DeviceBuffer<int> order(best_first, matrix.columns);
  const Staging staging = Staging::plan(matrix, {0, matrix.rows}, order.data());
  const Launch launch = staging.launch();
  const DeviceBuffer<ProfileTotals> totals(launch.blocks);
  // Masses average about 1. Should that be far off, the count of the first try sizes the second.
  auto capacity = static_cast<Counter>(lesser(1.0, 1.5 * rule.rate) * matrix.rows);
  for (;;) {
    const DeviceBuffer<Counter> counter(std::vector<Counter>(1));
    const DeviceBuffer<Candidate> candidates(capacity);
    launch(scan_rows, staging, rule, counter.data(), totals.data(), candidates.data(), capacity);
    const Counter found = counter.read(1)[0];
    if (found > capacity) {
      capacity = found;
      continue;
    }
    PoolScan scan{candidates.read(found), {}};
    std::sort(scan.candidates.begin(), scan.candidates.end(),
              [](const auto& a, const auto& b) { return a.row < b.row; });
    for (const ProfileTotals& part : totals.read(launch.blocks)) scan.totals.add(part);
    return scan;
  }
}

}  // namespace rankcore::cuda
