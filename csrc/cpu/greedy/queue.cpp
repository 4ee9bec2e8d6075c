// Lazy greedy with every row in one heap. It suits gains that cost more than the heap, or that may be negative.
#include <algorithm>
#include <queue>

#include "cpu/greedy/search.hpp"

namespace rankcore {
namespace {

class QueuedGreedy {
 public:
  QueuedGreedy(Search& search, QueueRule rule)
      : search_(search),
        scorer_(search.scorer),
        rule_(rule),
        screened_(scorer_.costly() && scorer_.screens() && !rule.share),
        ahead_(scorer_.rows()) {}

  void run() {
    if (search_.open()) fill();
    while (search_.open() && !heap_.empty()) {
      const Waiting top = heap_.top();
      if (!search_.affords(top.row)) {
        heap_.pop();
      } else if (top.round == round_ && top.exact) {
        take(top.row, top.merit);
      } else if (top.round == round_) {
        replace_top({search_.merit(top.row, 0), top.turn, top.row, round_, true});
      } else {
        refresh(top);
      }
    }
  }

 private:
  struct Waiting {
    double merit;
    uint64_t turn;  // Among equal merits, the lowest goes first.
    uint32_t row;
    uint32_t round : 31, exact : 1;

    bool operator<(const Waiting& other) const {
      return merit != other.merit ? merit < other.merit : turn > other.turn;
    }
  };

  // A merit that was computed in a batch, before its row reached the top.
  struct Ahead {
    double merit;
    uint32_t round;
  };

  uint64_t next_turn(uint32_t row) { return rule_.first_come ? turns_++ : search_.ties.key(row); }

  void fill() {
    std::vector<int64_t> rows;
    for (int64_t row = 0; row < scorer_.rows(); ++row) {
      if (search_.allows(row) && search_.affords(row)) rows.push_back(row);
    }
    compute(rows);
    std::vector<Waiting> entries;
    for (const int64_t row : rows) {
      const auto number = static_cast<uint32_t>(row);
      entries.push_back({ahead_[row].merit, next_turn(number), number, round_, !screened_});
    }
    heap_ = std::priority_queue<Waiting>({}, std::move(entries));
  }

  void refresh(const Waiting& top) {
    if (ahead_[top.row].round != round_) {
      scorer_.costly() ? compute_batch() : compute_one(top.row);
    }
    ++refreshed_;
    const double merit = screened_ ? lesser(ahead_[top.row].merit, top.merit) : ahead_[top.row].merit;
    if (rule_.share && merit >= lesser(top.merit, *rule_.share * top.merit)) return take(top.row, merit);
    // Once nothing is left to gain, all rows tie, and each pick would refresh them all.
    replace_top({merit, merit == 0 && top.merit == 0 ? top.turn : next_turn(top.row), top.row, round_, !screened_});
  }

  void compute_one(uint32_t row) {
    ahead_[row] = {search_.merit(row, 0), round_};
    if (++search_.picks.evaluations % 64 == 0) search_.context.team.monitor().poll();
  }

  // The stale rows at the top stay where they are, so that batches change neither picks nor ties. A batch grows with
  // the round, which bounds the share of merits that are computed in vain.
  void compute_batch() {
    const int64_t size = lesser(2 * kProductRows * (1 + refreshed_ / (4 * kProductRows)), scorer_.task_rows());
    std::vector<Waiting> stale;
    std::vector<int64_t> rows;
    for (; static_cast<int64_t>(rows.size()) < size && !heap_.empty() && heap_.top().round != round_; heap_.pop()) {
      if (!search_.affords(heap_.top().row)) continue;
      stale.push_back(heap_.top());
      rows.push_back(heap_.top().row);
    }
    for (const Waiting& entry : stale) heap_.push(entry);
    compute(rows);
  }

  void compute(const std::vector<int64_t>& rows) {
    const RowSet all{0, static_cast<int64_t>(rows.size()), rows.data()};
    scorer_.in_blocks(search_.context.team, all, [&](RowSet block, int64_t, int member) {
      std::vector<double> gains(block.count);
      if (screened_) {
        std::vector<float> bounds(block.count);
        scorer_.bounds(search_.subset, block, bounds.data(), member);
        std::copy(bounds.begin(), bounds.end(), gains.begin());
      } else {
        scorer_.gains(search_.subset, block, gains.data(), member);
      }
      for (int64_t k = 0; k < block.count; ++k) ahead_[block[k]] = {gains[k] / search_.cost(block[k]), round_};
    });
    search_.picks.evaluations += all.count;
  }

  void replace_top(const Waiting& entry) {
    heap_.pop();
    heap_.push(entry);
  }

  void take(uint32_t row, double merit) {
    heap_.pop();
    search_.take(row, merit);
    ++round_;
    refreshed_ = 0;
  }

  Search& search_;
  const Scorer& scorer_;
  const QueueRule rule_;
  const bool screened_;
  std::vector<Ahead> ahead_;
  std::priority_queue<Waiting> heap_;
  uint32_t round_ = 0;
  uint64_t turns_ = 0;
  int64_t refreshed_ = 0;  // In this round.
};

}  // namespace

void queued_greedy(Search& search, QueueRule rule) { QueuedGreedy(search, rule).run(); }

}  // namespace rankcore
