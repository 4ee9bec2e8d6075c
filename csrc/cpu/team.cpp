#include "cpu/team.hpp"

#include <system_error>

namespace rankcore {
namespace {

constexpr int kSpinsBeforeYield = 256;
constexpr int kSpinsBeforeSleep = 2048;

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

Team::~Team() {
  {
    std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (auto& helper : helpers_) helper.join();
}

void Team::run(int64_t count, const Task& task) {
  if (count <= 1 || size_ == 1) {
    for (int64_t index = 0; index < count; ++index) {
      task(index, 0);
      monitor_.poll();
    }
    return;
  }
  task_ = &task;
  in_round_ = true;
  count_ = count;
  unfinished_ = count;
  try {
    while (static_cast<int64_t>(helpers_.size()) + 1 < lesser<int64_t>(size_, count)) {
      helpers_.emplace_back(&Team::serve, this, static_cast<int>(helpers_.size()) + 1);
    }
  } catch (const std::system_error&) {
    // At the process's thread limit, the members that exist do the work.
  }
  unclaimed_ = count;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  while (run_one(0)) {
  }
  for (int spins = 0; unfinished_ > 0; spins = lesser(spins + 1, kSpinsBeforeYield)) relax(spins);
  in_round_ = false;
  if (failed_) std::rethrow_exception(failure_);
}

void Team::share(int64_t count, int member, const Task& task) {
  if (!in_round_) return run(count, task);
  for (int64_t index = 0; index < count; ++index) task(index, member);
}

void Team::run_with_progress(int64_t count, const Task& task) {
  run(count, [&](int64_t index, int member) {
    task(index, member);
    if (member == 0) monitor_.report(static_cast<double>(index + 1) / count);
  });
}

bool Team::run_one(int member) {
  int64_t left = unclaimed_;
  do {
    if (left == 0) return false;
  } while (!unclaimed_.compare_exchange_weak(left, left - 1));
  if (!failed_) {
    try {
      (*task_)(count_ - left, member);
      if (member == 0) monitor_.poll();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }
  --unfinished_;
  return true;
}

void Team::serve(int member) {
  for (int spins = 0; !closing_; ++spins) {
    if (run_one(member)) {
      spins = 0;
    } else if (spins < kSpinsBeforeSleep) {
      relax(spins);
    } else {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, [&] { return closing_ || unclaimed_ > 0; });
      --sleepers_;
      spins = 0;
    }
  }
}

}  // namespace rankcore
