// A matrix of similarities, stored or implied by points, that is read in blocks of columns.
#pragma once

#include "core/points.hpp"
#include "core/term_list.hpp"
#include "cpu/context.hpp"

namespace rankcore {

// Some of one row's similarities: to the columns from `first` on, or to those listed, which count from `first`.
struct Run {
  const double* values;
  int64_t first, count;
  const int* listed;

  int64_t column(int64_t position) const { return first + (listed ? listed[position] : position); }
};

class Similarities {
 public:
  static std::unique_ptr<Similarities> dense(const Context&, const Matrix&);
  static std::unique_ptr<Similarities> sparse(const Context&, const SparseMatrix&, int64_t columns);
  static std::unique_ptr<Similarities> of_points(const Context&, const Points&);
  virtual ~Similarities() = default;

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  // About how many multiplications or reads one row takes.
  int64_t row_work() const { return row_work_; }

  // A window on each column says which of its similarities count: those above a level, and then up to some room. Only
  // a matrix that screens keeps windows, in this many floats.
  virtual int64_t window_floats() const { return 0; }
  virtual void open_windows(float*) const {}
  virtual void set_window(float*, int64_t /*column*/, double /*level*/, double /*room*/) const {}
  // Upper bounds on each row's sum of what counts.
  virtual void screen(const float* /*windows*/, RowSet, double* /*bounds*/, int /*member*/) const {}

  // Sets each row's result to the sum of `visit(run)` over its runs, in an order that is the same for any team. With
  // windows, runs may leave out similarities that do not count.
  void sum_runs(RowSet, const float* windows, double* results, int member,
                const std::function<double(const Run&)>& visit) const;

 protected:
  Similarities(const Context&, int64_t rows, int64_t columns, int64_t block_columns, int64_t row_work);
  virtual Run read(int64_t row, RowSet columns, const float* windows, int member) const = 0;

  // The same sum for `task(rows, block of columns, their sums to add to, member)`, with at most `group` rows a task.
  void sum_blocks(RowSet, int64_t group, double* results, int member,
                  const std::function<void(RowSet, RowSet, double*, int)>& task) const;

  const Context& context_;
  const int64_t rows_, columns_, row_work_;
  const Blocks blocks_;
};

}  // namespace rankcore
