#include "cpu/forward_selection.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rankcore {

std::vector<int64_t> forward_selection(const Context& context, const float* features, int64_t rows, int dimensions,
                                       const double* target, int64_t count, Goal goal) {
  const int64_t padded = ceil_div(rows, kTileRows) * kTileRows;
  const Buffer<float> tiles(padded * dimensions);
  const Buffer<double> fit(padded), leverage(padded);
  for (int64_t row = 0; row < padded; ++row) {
    fit[row] = row >= rows ? NAN : goal == Goal::volume ? -1 : 0;
    leverage[row] = 1;
    for (int k = 0; k < dimensions; ++k) {
      const double value = row < rows ? features[row * dimensions + k] : 0;
      tiles[(row / kTileRows * dimensions + k) * kTileRows + row % kTileRows] = static_cast<float>(value);
      if (goal != Goal::volume) fit[row] += value * target[k];
      if (goal == Goal::herding) fit[row] -= value * value / 2;
      if (goal != Goal::herding) leverage[row] += value * value;
    }
    if (row % 4096 == 0) context.team.monitor().poll();
  }

  // About five microseconds of work: less is not worth handing to another thread.
  const Blocks blocks{{0, padded}, ceil_div(3072, dimensions) * kTileRows};
  const ForwardState state{tiles.data(), dimensions, fit.data(), leverage.data()};
  std::vector<BestRow> leaders(blocks.count());
  std::vector<double> inverse(goal == Goal::herding ? 0 : dimensions * dimensions), direction(dimensions);
  for (size_t k = 0; k < inverse.size(); k += dimensions + 1) inverse[k] = 1;
  ForwardStep step{direction.data(), 0, 0};
  const Team::Task update = [&](int64_t block, int) {
    leaders[block] = context.kernels.forward_step(state, blocks[block], step);
  };

  std::vector<int64_t> picks;
  while (static_cast<int64_t>(picks.size()) < count) {
    context.team.run(blocks.count(), update);
    const auto by_gain = [](const BestRow& a, const BestRow& b) { return a.gain < b.gain; };
    const int64_t best = std::max_element(leaders.begin(), leaders.end(), by_gain)->row;
    if (best < 0) throw std::invalid_argument("forward selection needs finite features and enough rows");
    picks.push_back(best);
    context.team.monitor().report(static_cast<double>(picks.size()) / count);
    step.fit_step = goal == Goal::volume ? 0 : fit[best] / leverage[best];
    step.leverage_step = 1 / leverage[best];
    fit[best] = NAN;
    if (goal == Goal::herding) {
      std::copy_n(features + best * dimensions, dimensions, direction.begin());
      step = {direction.data(), 1, 0};
      continue;
    }

    std::fill(direction.begin(), direction.end(), 0.0);
    for (int i = 0; i < dimensions; ++i) {
      const double value = features[best * dimensions + i];
      for (int j = 0; j < dimensions; ++j) direction[j] += inverse[i * dimensions + j] * value;
    }
    for (int i = 0; i < dimensions; ++i) {
      const double factor = direction[i] * step.leverage_step;
      for (int j = 0; j < dimensions; ++j) inverse[i * dimensions + j] -= factor * direction[j];
    }
  }
  return picks;
}

}  // namespace rankcore
