#include "cpu/greedy/graph_scorers.hpp"

#include <algorithm>
#include <cmath>

namespace rankcore {
namespace {

// From this much work for a gain, a batch is worth sharing among the team.
constexpr int64_t kCostlyWork = 1024;
constexpr int64_t kBatchRows = 64 * kProductRows;

class GraphScorer : public Scorer {
 public:
  int64_t totals() const override { return matrix_->columns(); }

  Subset load(const double* totals, int) const override {
    Subset subset{Buffer<double>(matrix_->columns())};
    std::copy_n(totals, matrix_->columns(), subset.doubles.data());
    return subset;
  }

  void store(const Subset& subset, double* totals) const override {
    std::copy_n(subset.doubles.data(), matrix_->columns(), totals);
  }

 protected:
  explicit GraphScorer(std::unique_ptr<Similarities> matrix)
      : Scorer(matrix->rows(), kBatchRows), matrix_(std::move(matrix)) {}

  template <class Visit>
  void for_each_similarity(int64_t row, const float* windows, int member, Visit visit) const {
    double unused;
    matrix_->sum_runs({row, row >= 0}, windows, &unused, member, [&](const Run& run) {
      for (int64_t k = 0; k < run.count; ++k) visit(run.column(k), run.values[k]);
      return 0.0;
    });
  }

  const std::unique_ptr<Similarities> matrix_;
};

template <bool kCapped>
class CoverageScorer : public GraphScorer {
 public:
  CoverageScorer(std::unique_ptr<Similarities> matrix, const double* caps, Foreknown known)
      : GraphScorer(std::move(matrix)), caps_(caps), known_(known) {
    screens_ = matrix_->window_floats() > 0;
    costly_ = screens_ || matrix_->row_work() >= kCostlyWork;
  }

  Subset load(const double* totals, int member) const override {
    Subset subset = GraphScorer::load(totals, member);
    subset.floats = Buffer<float>(matrix_->window_floats());
    matrix_->open_windows(subset.floats.data());
    for (int64_t column = 0; screens_ && column < matrix_->columns(); ++column) set_window(subset, column);
    subset.covers_in_full = known_.row_sums && cuts_nothing_off(subset);
    return subset;
  }

  void bounds(const Subset& subset, RowSet rows, float* bounds, int member) const override {
    std::vector<double> sums(rows.count);
    if (screens_ && !subset.covers_in_full) {
      matrix_->screen(subset.floats.data(), rows, sums.data(), member);
    } else {
      gains(subset, rows, sums.data(), member);
    }
    // Whole gains tie often. Rounded down, their bounds tie too, so the queue keeps the order that exact gains give.
    const bool whole = known_.whole && !kCapped;
    for (int64_t k = 0; k < rows.count; ++k)
      bounds[k] = whole && sums[k] < 0x1p24 ? static_cast<float>(std::floor(sums[k])) : round_up(sums[k]);
  }

  void add(Subset& subset, int64_t row, int member) const override {
    for_each_similarity(row, windows(subset), member, [&](int64_t column, double similarity) {
      double& total = subset.doubles[column];
      total = kCapped ? lesser(total + similarity, caps_[column]) : greater(total, similarity);
      if (screens_) set_window(subset, column);
    });
    subset.covers_in_full = subset.covers_in_full && cuts_nothing_off(subset);
  }

 private:
  template <class V>
  V rise(const Subset& subset, const double* similarity, int64_t column) const {
    const V total = read_as<V>(&subset.doubles[column]);
    if constexpr (kCapped) return lesser(read_as<V>(similarity), read_as<V>(caps_ + column) - total);
    return greater(read_as<V>(similarity) - total, V{});
  }

  void unchecked_gains(const Subset& subset, RowSet rows, double* gains, int member) const override {
    if (subset.covers_in_full) {
      for (int64_t k = 0; k < rows.count; ++k) gains[k] = known_.row_sums[rows[k]];
      return;
    }
    matrix_->sum_runs(rows, windows(subset), gains, member, [&](const Run& run) {
      using Pair = double __attribute__((vector_size(16)));
      Pair parts[4] = {};
      int64_t k = 0;
      // A list is summed in order, so that it does not matter which columns of no gain the screening left in it.
      for (; !run.listed && k + 8 <= run.count; k += 8) {
        for (int part = 0; part < 4; ++part)
          parts[part] += rise<Pair>(subset, run.values + k + 2 * part, run.first + k + 2 * part);
      }
      const Pair halves = (parts[0] + parts[1]) + (parts[2] + parts[3]);
      double sum = halves[0] + halves[1];
      for (; k < run.count; ++k) sum += rise<double>(subset, run.values + k, run.column(k));
      return sum;
    });
  }

  // While next to every similarity counts, screening them first would only cost time.
  const float* windows(const Subset& subset) const {
    return screens_ && !subset.covers_in_full ? subset.floats.data() : nullptr;
  }

  void set_window(Subset& subset, int64_t column) const {
    const double total = subset.doubles[column];
    matrix_->set_window(subset.floats.data(), column, kCapped ? 0 : total, kCapped ? caps_[column] - total : INFINITY);
  }

  bool cuts_nothing_off(const Subset& subset) const {
    for (int64_t column = 0; column < matrix_->columns(); ++column) {
      const double total = subset.doubles[column];
      if (kCapped ? caps_[column] - total < known_.ceiling : total > 0) return false;
    }
    return true;
  }

  const double* const caps_;
  const Foreknown known_;
};

class CutScorer : public GraphScorer {
 public:
  CutScorer(std::unique_ptr<Similarities> matrix, const double* worths)
      : GraphScorer(std::move(matrix)), worths_(worths) {
    task_rows_ = 2048;
  }

  void add(Subset& subset, int64_t row, int member) const override {
    for_each_similarity(row, nullptr, member,
                        [&](int64_t column, double similarity) { subset.doubles[column] += 2 * similarity; });
  }

 private:
  void unchecked_gains(const Subset& subset, RowSet rows, double* gains, int) const override {
    for (int64_t k = 0; k < rows.count; ++k) gains[k] = worths_[rows[k]] - subset.doubles[rows[k]];
  }

  const double* const worths_;
};

}  // namespace

std::unique_ptr<Scorer> coverage_scorer(std::unique_ptr<Similarities> matrix, const double* caps, Foreknown known) {
  if (caps) return std::make_unique<CoverageScorer<true>>(std::move(matrix), caps, known);
  return std::make_unique<CoverageScorer<false>>(std::move(matrix), caps, known);
}

std::unique_ptr<Scorer> cut_scorer(std::unique_ptr<Similarities> matrix, const double* worths) {
  return std::make_unique<CutScorer>(std::move(matrix), worths);
}

}  // namespace rankcore
