// The optimizers that keep no bounds.
#include <algorithm>

#include "cpu/greedy/search.hpp"

namespace rankcore {
namespace {

// Picks the best of `sample` draws from the free rows, or of them all where they are no more than that.
void pick_from_samples(Search& search, int64_t sample) {
  Team& team = search.context.team;
  std::vector<uint32_t> free;
  free.reserve(search.scorer.rows());
  for (int64_t row = 0; row < search.scorer.rows(); ++row) {
    if (search.allows(row)) free.push_back(static_cast<uint32_t>(row));
  }
  const int64_t task_rows = search.scorer.task_rows();
  const PerMember<int64_t> positions(team, task_rows), rows(team, task_rows);
  const PerMember<float> bounds(team, task_rows);
  const PerMember<Entry> best(team, 1);  // The stamp is the row's position among the free ones.
  const Weaker weaker{search.ties};

  for (int64_t draws = 0; search.open() && !free.empty();) {
    const auto left = static_cast<int64_t>(free.size());
    const Blocks blocks{{0, lesser(sample, left)}, task_rows};
    for (int member = 0; member < team.size(); ++member) *best[member] = {kOutOfReach, 0, 0};
    team.run(blocks.count(), [&](int64_t block, int member) {
      const RowSet drawn = blocks[block];
      for (int64_t k = 0; k < drawn.count; ++k) {
        positions[member][k] = sample < left ? drawn_position(search.ties, draws + drawn[k], left) : drawn[k];
        __builtin_prefetch(&free[positions[member][k]]);
      }
      for (int64_t k = 0; k < drawn.count; ++k) rows[member][k] = free[positions[member][k]];
      const bool screened = search.scorer.screens();
      if (screened) search.merit_bounds({0, drawn.count, rows[member]}, bounds[member], member);
      for (int64_t k = 0; k < drawn.count; ++k) {
        Entry entry{screened ? bounds[member][k] : INFINITY, static_cast<uint32_t>(rows[member][k]),
                    static_cast<uint32_t>(positions[member][k])};
        if (weaker(entry, *best[member])) continue;
        entry.merit = search.merit(entry.row, member);
        *best[member] = std::max(*best[member], entry, weaker);
      }
    });
    draws += blocks.rows.count;

    Entry winner = *best[0];
    for (int member = 1; member < team.size(); ++member) winner = std::max(winner, *best[member], weaker);
    search.picks.evaluations = draws;
    if (winner.merit == kOutOfReach) return;
    search.take(winner.row, winner.merit);
    free[winner.stamp] = free.back();
    free.pop_back();
  }
}

}  // namespace

void naive_greedy(Search& search) { pick_from_samples(search, search.scorer.rows()); }

void stochastic_greedy(Search& search, int64_t sample) { pick_from_samples(search, sample); }

}  // namespace rankcore
