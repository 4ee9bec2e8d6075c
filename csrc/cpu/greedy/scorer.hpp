// Marginal gains of rows: all that the optimizers know about an objective.
#pragma once

#include <memory>

#include "core/term_list.hpp"
#include "cpu/context.hpp"

namespace rankcore {

// The running totals of one subset. Each scorer uses the fields that it needs.
struct Subset {
  Buffer<double> doubles = Buffer<double>();
  Buffer<float> floats = Buffer<float>();
  Tallies tallies = {};
  float slack = 0;  // What screening adds to each bound.
  int64_t added = 0;
  bool covers_in_full = false;     // Under a coverage function, every row still gains the sum of its similarities.
  std::vector<Subset> parts = {};  // Of a mixture.
};

// `member` names the calling member of the team, whose scratch memory is used.
class Scorer {
 public:
  static std::unique_ptr<Scorer> dense(const Context&, const TermList&, const Matrix&, double vote_error);
  static std::unique_ptr<Scorer> sparse(const TermList&, const SparseMatrix&);
  virtual ~Scorer() = default;

  // The totals are what the caller keeps of a subset between calls. Those of terms are [side][term], without padding.
  virtual int64_t totals() const = 0;
  virtual Subset load(const double* totals, int member) const = 0;
  virtual void store(const Subset&, double* totals) const = 0;

  int64_t rows() const { return rows_; }
  // Whether `bounds` is much cheaper than `gains`.
  bool screens() const { return screens_; }
  // Whether one gain takes so long that the scorer shares its work among the team itself. It then wants large batches.
  bool costly() const { return costly_; }
  // Rows whose bounds take some tens of microseconds, or a full batch of a costly scorer.
  int64_t task_rows() const { return task_rows_; }

  void gains(const Subset&, RowSet, double* gains, int member) const;
  double gain(const Subset& subset, int64_t row, int member) const {
    double result;
    gains(subset, {row, 1}, &result, member);
    return result;
  }
  virtual void bounds(const Subset&, RowSet, float* bounds, int member) const;
  // For a scorer that screens: `stage` lays rows out once, and `staged_bounds` screens the tile at a position in them.
  virtual Buffer<float> stage(RowSet) const { return Buffer<float>(); }
  virtual void staged_bounds(const Subset& subset, const float* /*staged*/, int64_t /*position*/, RowSet tile,
                             float* results, int member) const {
    bounds(subset, tile, results, member);
  }
  // A negative row adds nothing.
  virtual void add(Subset&, int64_t row, int member) const = 0;

  // The cells that a row's gains depend on. Rows with equal contents always have equal gains.
  virtual void contents(int64_t row, std::vector<double>& cells) const { cells.assign(1, static_cast<double>(row)); }

  // Calls `task(block, position of its first row, member)` for blocks of the rows, in a way that keeps the team busy.
  template <class Task>
  void in_blocks(Team& team, RowSet rows, Task task) const {
    const Blocks blocks{rows, (costly_ ? 1 : 4) * task_rows_};
    const auto one = [&](int64_t block, int member) { task(blocks[block], block * blocks.size, member); };
    if (!costly_) return team.run(blocks.count(), one);
    for (int64_t block = 0; block < blocks.count(); ++block) one(block, 0);
  }

 protected:
  Scorer(int64_t rows, int64_t task_rows) : rows_(rows), task_rows_(task_rows) {}
  virtual void unchecked_gains(const Subset&, RowSet, double* gains, int member) const = 0;

  const int64_t rows_;
  int64_t task_rows_;
  bool screens_ = false, costly_ = false;
};

}  // namespace rankcore
