#include "cpu/greedy/scorer.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rankcore {
namespace {

// A weighted sum of terms, each a function of a sum of votes.
class TermScorer : public Scorer {
 public:
  int64_t totals() const override { return int64_t{curve().sides()} * given_terms_; }

  Subset load(const double* totals, int member) const override {
    const int64_t size = int64_t{curve().sides()} * terms_.count;
    Subset subset{Buffer<double>(3 * size), Buffer<float>(2 * size)};
    double* doubles = subset.doubles.data();
    subset.tallies = {doubles, doubles + size, doubles + 2 * size, subset.floats.data(), subset.floats.data() + size};
    std::fill_n(doubles, size, 0.0);
    for (int side = 0; side < curve().sides(); ++side) {
      std::copy_n(totals + side * given_terms_, given_terms_, doubles + side * terms_.count);
    }
    add(subset, -1, member);
    return subset;
  }

  void store(const Subset& subset, double* totals) const override {
    for (int side = 0; side < curve().sides(); ++side) {
      std::copy_n(subset.tallies.total + side * terms_.count, given_terms_, totals + side * given_terms_);
    }
  }

 protected:
  TermScorer(const TermList& terms, int64_t rows)
      : Scorer(rows, 0), given_terms_(terms.count()), padded_(terms.padded(kTermGroup)) {
    single_weight_.assign(padded_.weight.begin(), padded_.weight.end());
    terms_ = {terms.curve,           padded_.count(),       terms.columns,
              terms.rank(),          padded_.first.data(),  padded_.second.data(),
              padded_.weight.data(), single_weight_.data(), padded_.basis.data()};
    task_rows_ = ceil_div(16384, terms_.count + terms_.columns) * kTileRows;
  }

  const Curve& curve() const { return terms_.curve; }

  const int given_terms_;
  TermList padded_;
  std::vector<float> single_weight_;
  Terms terms_;
};

class DenseScorer : public TermScorer {
 public:
  DenseScorer(const Context& context, const TermList& terms, const Matrix& matrix, double vote_error)
      : TermScorer(terms, matrix.rows),
        kernels_(context.kernels),
        matrix_(matrix),
        vote_error_(vote_error),
        scratch_(context.team, scratch_floats(matrix)) {
    screens_ = screenable(terms.curve) || terms.curve.shape == Shape::hinge;
    std::vector<bool> used(terms_.values(), terms.rank() > 0);
    for (int term = 0; term < terms.count(); ++term) used[terms.first[term]] = used[terms.second[term]] = true;
    for (int column = 0; column < matrix.columns; ++column) {
      if (used[column]) used_columns_.push_back(column);
    }
  }

  void bounds(const Subset& subset, RowSet rows, float* bounds, int member) const override {
    if (!screens_) return Scorer::bounds(subset, rows, bounds, member);
    kernels_.screen_gains(terms_, subset.tallies, matrix_, rows, subset.slack, bounds, scratch_[member]);
  }

  Buffer<float> stage(RowSet rows) const override {
    Buffer<float> tiles(ceil_div(rows.count, kTileRows) * kTileRows * terms_.values());
    kernels_.stage_tiles(terms_, matrix_, rows, tiles.data(), scratch_[0]);
    return tiles;
  }

  void staged_bounds(const Subset& subset, const float* staged, int64_t position, RowSet, float* bounds,
                     int) const override {
    kernels_.screen_staged(terms_, subset.tallies, staged + position * terms_.values(), subset.slack, bounds);
  }

  void add(Subset& subset, int64_t row, int member) const override {
    kernels_.update_tallies(terms_, subset.tallies, matrix_, row, scratch_[member]);
    // Slack only shrinks as totals grow, so an old value is safe. It falls fastest at first.
    const int64_t added = row < 0 ? 0 : ++subset.added;
    if (screens_ && (added & (added - 1)) == 0) subset.slack = round_up(slack(subset.tallies));
  }

  void contents(int64_t row, std::vector<double>& cells) const override {
    cells.resize(used_columns_.size());
    with_dtype(matrix_.dtype, [&](auto stored) {
      double* next = cells.data();
      for (const int column : used_columns_) *next++ = matrix_.cell<decltype(stored)>(matrix_.address(row, column));
    });
  }

 private:
  void unchecked_gains(const Subset& subset, RowSet rows, double* gains, int member) const override {
    kernels_.exact_gains(terms_, subset.tallies, matrix_, rows, gains, scratch_[member]);
  }

  double slack(const Tallies& tallies) const {
    if (curve().shape == Shape::hinge) return 2 * vote_error_;  // For each vote, with its own rounding.
    return with_form(curve(), [&](auto form) {
      double sum = 0;
      for (int at = 0; at < form.kSides * terms_.count; ++at) {
        const Foothold<double> foothold{tallies.base[at], tallies.extra[at]};
        sum += terms_.weight[at % terms_.count] *
               screening_slack<decltype(form)::kConcave>(vote_error_, foothold, curve());
      }
      return sum;
    });
  }

  const KernelTable& kernels_;
  const Matrix matrix_;
  const double vote_error_;
  const PerMember<float> scratch_;
  std::vector<int> used_columns_;
};

class SparseScorer : public TermScorer {
 public:
  SparseScorer(const TermList& terms, const SparseMatrix& matrix) : TermScorer(terms, matrix.rows), matrix_(matrix) {
    task_rows_ = ceil_div(2048, 1 + matrix.starts[matrix.rows] / (matrix.rows + 1)) * kTileRows;
  }

  void add(Subset& subset, int64_t row, int) const override {
    const Tallies& tallies = subset.tallies;
    with_concave<Shape::aligned>(curve().concave, [&](auto form) {
      const auto add_vote = [&](int term, double vote) {
        const auto foothold = foothold_at<decltype(form)::kConcave, ScalarMath>(tallies.total[term] += vote, curve());
        tallies.base[term] = foothold.base;
        tallies.extra[term] = foothold.extra;
      };
      if (row < 0) {
        for (int term = 0; term < terms_.count; ++term) add_vote(term, 0);
      } else {
        for (int64_t k = matrix_.starts[row]; k < matrix_.starts[row + 1]; ++k)
          add_vote(matrix_.columns[k], matrix_.values[k]);
      }
    });
  }

  void contents(int64_t row, std::vector<double>& cells) const override {
    cells.assign(matrix_.values + matrix_.starts[row], matrix_.values + matrix_.starts[row + 1]);
    cells.insert(cells.end(), matrix_.columns + matrix_.starts[row], matrix_.columns + matrix_.starts[row + 1]);
  }

 private:
  void unchecked_gains(const Subset& subset, RowSet rows, double* gains, int) const override {
    with_concave<Shape::aligned>(curve().concave, [&](auto form) {
      for (int64_t position = 0; position < rows.count; ++position) {
        double gain = 0;
        for (int64_t k = matrix_.starts[rows[position]]; k < matrix_.starts[rows[position] + 1]; ++k) {
          const int term = matrix_.columns[k];
          const Foothold<double> foothold{subset.tallies.base[term], subset.tallies.extra[term]};
          gain +=
              terms_.weight[term] * rise<decltype(form)::kConcave, ScalarMath>(matrix_.values[k], foothold, curve());
        }
        gains[position] = gain;
      }
    });
  }

  const SparseMatrix matrix_;
};

}  // namespace

std::unique_ptr<Scorer> Scorer::dense(const Context& context, const TermList& terms, const Matrix& matrix,
                                      double vote_error) {
  return std::make_unique<DenseScorer>(context, terms, matrix, vote_error);
}

std::unique_ptr<Scorer> Scorer::sparse(const TermList& terms, const SparseMatrix& matrix) {
  return std::make_unique<SparseScorer>(terms, matrix);
}

void Scorer::gains(const Subset& subset, RowSet rows, double* gains, int member) const {
  unchecked_gains(subset, rows, gains, member);
  if (!std::all_of(gains, gains + rows.count, [](double gain) { return std::isfinite(gain); })) {
    throw std::domain_error("a gain is NaN or infinite: the function must be finite for every subset");
  }
}

void Scorer::bounds(const Subset& subset, RowSet rows, float* bounds, int member) const {
  std::vector<double> exact(rows.count);
  gains(subset, rows, exact.data(), member);
  std::transform(exact.begin(), exact.end(), bounds, [](double gain) { return round_up(gain); });
}

}  // namespace rankcore
