#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/monitor.hpp"
#include "core/portable.hpp"

namespace rankcore {

// The threads of one native call. They start on first need and end with the call, so nothing is left to break in a
// forked child. Handing out a round of tasks takes well under a microsecond, which greedy loops rely on.
class Team {
 public:
  using Task = std::function<void(int64_t task, int member)>;

  Team(int threads, Monitor& monitor) : size_(threads), monitor_(monitor) {}
  ~Team();

  int size() const { return size_; }
  Monitor& monitor() const { return monitor_; }

  // Runs tasks 0 to count - 1, each of a few milliseconds at most. The caller is member 0, and polls the monitor.
  void run(int64_t count, const Task& task);

  // The same, for a round that is the whole job: its progress is the job's progress.
  void run_with_progress(int64_t count, const Task& task);

  // The same, for code that may itself be a task of `member`, who then does all the work alone.
  void share(int64_t count, int member, const Task& task);

 private:
  void serve(int member);
  bool run_one(int member);

  const int size_;
  Monitor& monitor_;
  std::vector<std::thread> helpers_;

  // Valid for whoever has claimed a task, until that task is finished.
  const Task* task_ = nullptr;
  int64_t count_ = 0;
  bool in_round_ = false;
  alignas(64) std::atomic<int64_t> unclaimed_{0};
  std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<bool> failed_{false}, closing_{false};
  std::atomic<int> sleepers_{0};
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace rankcore
