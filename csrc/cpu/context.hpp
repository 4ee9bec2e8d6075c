#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "cpu/kernel_table.hpp"
#include "cpu/team.hpp"

namespace rankcore {

// What a native call runs on.
struct Context {
  const KernelTable& kernels;
  Team& team;
};

// A core prefetches up to the end of a page, and would keep taking the lines that another thread writes there.
constexpr int64_t kThreadGapBytes = 4096;

// One buffer for each member of a team. Pages that a member never touches cost nothing.
template <class T>
class PerMember {
 public:
  PerMember(const Team& team, int64_t count) {
    for (int member = 0; member < team.size(); ++member) buffers_.emplace_back(count + kThreadGapBytes / sizeof(T));
  }
  T* operator[](int member) const { return buffers_[member].data(); }

 private:
  std::vector<Buffer<T>> buffers_;
};

// Listed rows are few and slow to fetch, so their blocks are short.
constexpr int64_t kListedBlockRows = 512;

// A row set cut into blocks of a fixed size, the last one shorter.
struct Blocks {
  RowSet rows;
  int64_t size;

  int64_t count() const { return ceil_div(rows.count, size); }
  RowSet operator[](int64_t block) const { return rows.part(block * size, size); }
};

}  // namespace rankcore
