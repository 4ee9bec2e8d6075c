#include "cpu/greedy/similarities.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace rankcore {
namespace {

constexpr int64_t kTaskWork = 1 << 16, kMostStripes = 256;

class DenseSimilarities : public Similarities {
 public:
  DenseSimilarities(const Context& context, const Matrix& matrix)
      : Similarities(context, matrix.rows, matrix.columns, 2048, matrix.columns),
        matrix_(matrix),
        values_(context.team, blocks_.size) {}

 private:
  Run read(int64_t row, RowSet columns, const float*, int member) const override {
    const char* cells = matrix_.address(row, static_cast<int>(columns.first));
    const int64_t stride = matrix_.column_stride;
    if (matrix_.dtype == Dtype::f64 && stride == sizeof(double) && reinterpret_cast<uintptr_t>(cells) % stride == 0)
      return {reinterpret_cast<const double*>(cells), columns.first, columns.count, nullptr};
    double* values = values_[member];
    with_dtype(matrix_.dtype, [&](auto stored) {
      const auto decode = [&](int64_t step) {
        for (int64_t k = 0; k < columns.count; ++k) values[k] = read_as<decltype(stored)>(cells + k * step);
      };
      // A constant step lets the compiler use vectors.
      stride == sizeof stored ? decode(sizeof stored) : decode(stride);
    });
    return {values, columns.first, columns.count, nullptr};
  }

  const Matrix matrix_;
  const PerMember<double> values_;
};

class SparseSimilarities : public Similarities {
 public:
  SparseSimilarities(const Context& context, const SparseMatrix& matrix, int64_t columns)
      : Similarities(context, matrix.rows, columns, columns, 1 + matrix.starts[matrix.rows] / (matrix.rows + 1)),
        matrix_(matrix) {}

 private:
  Run read(int64_t row, RowSet, const float*, int) const override {
    const int64_t start = matrix_.starts[row];
    return {matrix_.values + start, 0, matrix_.starts[row + 1] - start, matrix_.columns + start};
  }

  const SparseMatrix matrix_;
};

// Screening works on products. With unit vectors they are the similarities. Otherwise a similarity is
// `ceiling + (a.b - a.a / 2 - b.b / 2) * unit_`, whose second part is the row's offset and third goes into the floor.
// Both are moved by as much as single precision can be off, so that an excess is never too small.
class PointSimilarities : public Similarities {
 public:
  PointSimilarities(const Context& context, const Points& points)
      : Similarities(context, points.exact.rows, points.exact.rows, block_points(points.exact.columns),
                     points.exact.rows * points.exact.columns),
        points_(points),
        dimensions_(points.exact.columns),
        padded_(ceil_div(rows_, kGroupPoints) * kGroupPoints),
        unit_(points.unit_vectors ? 1 : 2 / points.scale / points.scale),
        error_((dimensions_ + 16) * 0x1p-24),
        cells_(context.team, dimensions_),
        listed_(context.team, blocks_.size + 1),
        values_(context.team, blocks_.size + 1) {}

  int64_t window_floats() const override { return 2 * padded_; }

  void open_windows(float* windows) const override {
    std::fill(windows + columns_, windows + padded_, INFINITY);
    std::fill(windows + padded_ + columns_, windows + 2 * padded_, 0.0f);
  }

  void set_window(float* windows, int64_t column, double level, double room) const override {
    const double floor =
        points_.unit_vectors ? level : (level - points_.ceiling * (1 + 0x1p-50)) / unit_ + half_length(column);
    windows[column] = room > 0 ? -above(-floor) : INFINITY;
    windows[padded_ + column] = above(room / unit_);
  }

  void screen(const float* windows, RowSet rows, double* bounds, int member) const override {
    const int64_t tiles = ceil_div(rows.count, kProductRows), tile_cells = int64_t{kProductRows} * dimensions_;
    std::vector<float> packed(tiles * tile_cells), offsets(tiles * kProductRows);
    for (int64_t k = 0; k < rows.count; ++k) {
      gather(rows[k], &packed[k / kProductRows * tile_cells + k % kProductRows], kProductRows);
      offsets[k] = offset(rows[k]);
    }
    std::vector<double> sums(offsets.size());
    const RowSet positions{0, static_cast<int64_t>(sums.size())};
    sum_blocks(positions, positions.count, sums.data(), member, [&](RowSet, RowSet columns, double* partial, int) {
      const PanelRun run = panel_run(windows, columns);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const int64_t position = tile * kProductRows;
        context_.kernels.add_excesses(run, &packed[tile * tile_cells], &offsets[position], partial + position);
      }
    });
    // The factor covers the rounding of one block's sum.
    for (int64_t k = 0; k < rows.count; ++k) bounds[k] = sums[k] * unit_ * (1 + 0x1p-18) + is_zero_vector(rows[k]);
  }

 private:
  static constexpr int64_t kGroupPoints = kPanelGroup * kPanelPoints;

  // A block's panels stay in the second-level cache while every row of a batch passes over them.
  static int64_t block_points(int dimensions) { return kGroupPoints * std::clamp(512 / dimensions, 1, 8); }

  static float above(double value) {
    return value > FLT_MAX / 2 ? INFINITY : static_cast<float>(value + std::abs(value) * 0x1p-23 + 0x1p-100);
  }

  double half_length(int64_t point) const { return points_.squared_lengths[point] * (1 - error_) / 2; }
  float offset(int64_t row) const { return above(points_.unit_vectors ? 2 * error_ : -half_length(row)); }
  // Such a row has no direction, but is still fully similar to itself, which no product shows.
  bool is_zero_vector(int64_t row) const { return points_.unit_vectors && points_.squared_lengths[row] == 0; }

  void gather(int64_t row, float* cells, int step) const {
    const float* lane = points_.panels + (row - row % kPanelPoints) * dimensions_ + row % kPanelPoints;
    for (int64_t dimension = 0; dimension < dimensions_; ++dimension)
      cells[dimension * step] = lane[dimension * kPanelPoints];
  }

  PanelRun panel_run(const float* windows, RowSet columns) const {
    return {points_.panels + columns.first * dimensions_,
            windows + columns.first,
            windows + padded_ + columns.first,
            static_cast<int>(ceil_div(columns.count, kGroupPoints) * kGroupPoints),
            dimensions_,
            points_.unit_vectors};
  }

  Run read(int64_t row, RowSet columns, const float* windows, int member) const override {
    int* listed = windows && !is_zero_vector(row) ? listed_[member] : nullptr;
    int count = static_cast<int>(columns.count);
    if (listed) {
      gather(row, cells_[member], 1);
      count = context_.kernels.points_in_excess(panel_run(windows, columns), cells_[member], offset(row), listed);
    }
    context_.kernels.exact_similarities(points_, row, columns.first, listed, count, values_[member]);
    return {values_[member], columns.first, count, listed};
  }

  const Points points_;
  const int dimensions_;
  const int64_t padded_;
  const double unit_, error_;
  const PerMember<float> cells_;
  const PerMember<int> listed_;
  const PerMember<double> values_;
};

}  // namespace

std::unique_ptr<Similarities> Similarities::dense(const Context& context, const Matrix& matrix) {
  return std::make_unique<DenseSimilarities>(context, matrix);
}

std::unique_ptr<Similarities> Similarities::sparse(const Context& context, const SparseMatrix& matrix,
                                                   int64_t columns) {
  return std::make_unique<SparseSimilarities>(context, matrix, columns);
}

std::unique_ptr<Similarities> Similarities::of_points(const Context& context, const Points& points) {
  return std::make_unique<PointSimilarities>(context, points);
}

Similarities::Similarities(const Context& context, int64_t rows, int64_t columns, int64_t block_columns,
                           int64_t row_work)
    : context_(context), rows_(rows), columns_(columns), row_work_(row_work), blocks_{{0, columns}, block_columns} {}

void Similarities::sum_runs(RowSet rows, const float* windows, double* results, int member,
                            const std::function<double(const Run&)>& visit) const {
  // Points are shared by all rows, so a task keeps them in cache for many. A stored row is read just once.
  const int64_t group = window_floats() ? 64 : ceil_div(kTaskWork / 4, row_work_);
  sum_blocks(rows, group, results, member, [&](RowSet part, RowSet columns, double* sums, int worker) {
    for (int64_t k = 0; k < part.count; ++k) sums[k] += visit(read(part[k], columns, windows, worker));
  });
}

void Similarities::sum_blocks(RowSet rows, int64_t group, double* results, int member,
                              const std::function<void(RowSet, RowSet, double*, int)>& task) const {
  // A stripe is a run of blocks whose sums one task adds up.
  const int64_t wanted = std::clamp(row_work_ / kTaskWork, int64_t{1}, kMostStripes);
  const Blocks stripes{{0, blocks_.count()}, ceil_div(blocks_.count(), wanted)}, groups{rows, group};
  std::vector<double> later((stripes.count() - 1) * rows.count);
  std::fill_n(results, rows.count, 0.0);
  context_.team.share(stripes.count() * groups.count(), member, [&](int64_t index, int worker) {
    const int64_t stripe = index / groups.count(), part = index % groups.count();
    double* sums = (stripe ? &later[(stripe - 1) * rows.count] : results) + part * group;
    for (int64_t k = 0; k < stripes[stripe].count; ++k) task(groups[part], blocks_[stripes[stripe][k]], sums, worker);
  });
  for (size_t start = 0; start < later.size(); start += rows.count) {
    for (int64_t k = 0; k < rows.count; ++k) results[k] += later[start + k];
  }
}

}  // namespace rankcore
