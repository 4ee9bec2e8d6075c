#include "cpu/greedy/sieve.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace rankcore {
namespace {

// A run of rows, small enough to stay in cache while every sieve sees it.
struct Chunk {
  const Scorer& scorer;
  RowSet rows;
  const float* ceilings;  // Bounds on the gains that hold for every sieve; minus infinity for an excluded row.
  const float* staged;
  const double* costs;
  double budget;

  double cost(int64_t row) const { return costs ? costs[row] : 1; }
  bool open(const Sieve& sieve) const { return costs ? sieve.spent < budget : sieve.spent + 1 <= budget; }
  double bar(const Sieve& sieve) const {
    return sieve.floor + (sieve.target > 0 ? (sieve.target - sieve.value) / (budget - sieve.spent) : 0);
  }

  void feed(Sieve& sieve, Subset& subset, Picks& picks, int member) const {
    double needed = bar(sieve);
    for (int64_t start = 0; start < rows.count && open(sieve); start += kTileRows) {
      const RowSet tile = rows.part(start, kTileRows);
      float bounds[kTileRows];
      const auto may_pass = [&](const float* limits, int lane) { return limits[lane] > needed * cost(tile[lane]); };
      int lane = 0;
      while (lane < tile.count && !may_pass(ceilings + start, lane)) ++lane;
      if (lane == tile.count) continue;
      // A sieve that takes every row has no use for bounds. Otherwise they still hold after it has taken one.
      const bool screened = scorer.screens() && needed > 0;
      if (screened) scorer.staged_bounds(subset, staged, start, tile, bounds, member);
      picks.evaluations += screened * tile.count;
      for (; lane < tile.count && open(sieve); ++lane) {
        if ((screened && !may_pass(bounds, lane)) || !may_pass(ceilings + start, lane)) continue;
        const int64_t row = tile[lane];
        if (sieve.spent + cost(row) > budget) continue;
        const double gain = scorer.gain(subset, row, member);
        ++picks.evaluations;
        if (gain <= needed * cost(row)) continue;
        scorer.add(subset, row, member);
        sieve.value += gain;
        sieve.spent += cost(row);
        picks.rows.push_back(row);
        picks.gains.push_back(gain);
        needed = bar(sieve);
      }
    }
  }
};

}  // namespace

std::vector<Picks> feed_sieves(const Context& context, const Scorer& scorer, Sieve* sieves, int64_t count,
                               double* totals, int64_t totals_stride, const double* start_totals, const double* costs,
                               const bool* excluded, double budget) {
  const Blocks blocks{{0, scorer.rows()}, ceil_div(scorer.task_rows(), 2 * kTileRows) * kTileRows};
  const Subset start = scorer.load(start_totals, 0);
  std::vector<float> ceilings(blocks.size);
  std::vector<std::optional<Subset>> subsets(count);
  std::vector<Picks> picks(count);
  std::vector<int64_t> live;
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Buffer<float> staged = scorer.stage(blocks[block]);
    const Chunk chunk{scorer, blocks[block], ceilings.data(), staged.data(), costs, budget};
    scorer.bounds(start, chunk.rows, ceilings.data(), 0);
    double highest = -INFINITY;
    for (int64_t k = 0; k < chunk.rows.count; ++k) {
      if (excluded && excluded[chunk.rows[k]]) ceilings[k] = -INFINITY;
      highest = greater(highest, ceilings[k] / chunk.cost(chunk.rows[k]));
    }
    live.clear();
    for (int64_t index = 0; index < count; ++index) {
      if (chunk.open(sieves[index]) && highest >= chunk.bar(sieves[index])) live.push_back(index);
    }
    context.team.run(live.size(), [&](int64_t task, int member) {
      const int64_t index = live[task];
      if (!subsets[index]) subsets[index] = scorer.load(totals + index * totals_stride, member);
      chunk.feed(sieves[index], *subsets[index], picks[index], member);
      if (chunk.open(sieves[index])) return;
      scorer.store(*subsets[index], totals + index * totals_stride);
      subsets[index].reset();
    });
    context.team.monitor().report(static_cast<double>(block + 1) / blocks.count());
  }
  for (int64_t index = 0; index < count; ++index) {
    if (subsets[index]) scorer.store(*subsets[index], totals + index * totals_stride);
  }
  return picks;
}

}  // namespace rankcore
