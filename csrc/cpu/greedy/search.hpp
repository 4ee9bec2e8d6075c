// What all optimizers share: the subset so far, the budget, and the order of ties.
#pragma once

#include <cmath>
#include <optional>

#include "core/picks.hpp"
#include "cpu/greedy/scorer.hpp"

namespace rankcore {

// Optimizers compare rows by merit, which is gain over cost. A row that the budget no longer covers has this merit.
constexpr float kOutOfReach = -INFINITY;

struct Search {
  const Context& context;
  const Scorer& scorer;
  Subset& subset;
  const double* costs;  // Null where every row costs 1.
  double budget;
  TieBreak ties;
  const bool* excluded;  // Null where every row may be picked.

  double spent = 0;
  Picks picks = {};

  double cost(int64_t row) const { return costs ? costs[row] : 1; }
  bool affords(int64_t row) const { return spent + cost(row) <= budget; }
  bool open() const { return costs ? spent < budget : spent + 1 <= budget; }
  bool allows(int64_t row) const { return !excluded || !excluded[row]; }

  double merit(int64_t row, int member) const {
    return affords(row) ? scorer.gain(subset, row, member) / cost(row) : kOutOfReach;
  }

  void merit_bounds(RowSet rows, float* bounds, int member) const {
    scorer.bounds(subset, rows, bounds, member);
    if (!costs) return;
    for (int64_t k = 0; k < rows.count; ++k)
      bounds[k] = affords(rows[k]) ? round_up(bounds[k] / costs[rows[k]]) : kOutOfReach;
  }

  void take(int64_t row, double merit) {
    picks.rows.push_back(row);
    picks.gains.push_back(merit * cost(row));
    scorer.add(subset, row, 0);
    spent += cost(row);
    context.team.monitor().report(spent / budget);
  }
};

// A row in a priority queue.
struct Entry {
  double merit;  // Exact or an upper bound.
  uint32_t row;
  uint32_t stamp;
};

struct Weaker {
  TieBreak ties;
  bool operator()(const Entry& a, const Entry& b) const {
    return a.merit != b.merit ? a.merit < b.merit : ties.key(a.row) > ties.key(b.row);
  }
};

// Exact greedy on a submodular objective, with few evaluations: the picks of `naive_greedy`.
void lazy_greedy(Search&);

// Each pick is the best of all rows.
void naive_greedy(Search&);

// Each pick is the best of `sample` rows, drawn with replacement.
void stochastic_greedy(Search&, int64_t sample);

struct QueueRule {
  // Whether a tie goes to the row that has had its merit longest, as in apricot, and not by the search's own order.
  bool first_come;
  // If given, the top of the queue is taken as soon as its merit is still this share of what it was.
  std::optional<double> share;
};

// Lazy greedy on an objective whose gains never rise.
void queued_greedy(Search&, QueueRule);

}  // namespace rankcore
