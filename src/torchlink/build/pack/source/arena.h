// Memory for large tensors, kept from one run to the next.
//
// glibc hands such blocks back to the kernel when they are freed, so each run would pay for its
// page faults again. The linker sends this library's `posix_memalign` and `free` here (--wrap);
// the host's are untouched.
#pragma once
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

namespace torchlink {

// First fit by address, in one range that is reserved at the start and made usable as needed.
class Arena {
 public:
  static constexpr size_t SMALLEST = 32 << 10;

  Arena() {
    const size_t size = round_up(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), HUGE_PAGE);
    void* range = mmap(nullptr, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED) return;  // under `ulimit -v`; glibc then serves every block
    start_ = usable_end_ = round_up(reinterpret_cast<uintptr_t>(range), HUGE_PAGE);
    end_ = start_ + size;
    free_[start_] = size;
    madvise(reinterpret_cast<void*>(start_), size, MADV_HUGEPAGE);
  }

  bool holds(void* block) const {
    const auto address = reinterpret_cast<uintptr_t>(block);
    return address >= start_ && address < end_;
  }

  // Null if there is no room.
  void* take(size_t size, size_t alignment) {
    if (size > end_ - start_) return nullptr;
    size = round_up(size, CACHE_LINE);
    std::lock_guard<std::mutex> lock(mutex);
    for (auto [hole, length] : free_) {
      const uintptr_t block = round_up(hole, alignment), end = block + size;
      if (end > hole + length) continue;
      if (!make_usable(end)) return nullptr;
      free_.erase(hole);
      if (block > hole) free_[hole] = block - hole;
      if (end < hole + length) free_[end] = hole + length - end;
      taken_[block] = size;
      return reinterpret_cast<void*>(block);
    }
    return nullptr;
  }

  void give_back(void* block) {
    std::lock_guard<std::mutex> lock(mutex);
    auto hole = free_.insert(taken_.extract(reinterpret_cast<uintptr_t>(block))).position;
    join_with_next(hole);
    if (hole != free_.begin()) join_with_next(std::prev(hole));
  }

  std::mutex mutex;

 private:
  static constexpr size_t CACHE_LINE = 64, HUGE_PAGE = 2 << 20;
  using Blocks = std::map<uintptr_t, size_t>;  // the size of each, by its address
  Blocks free_, taken_;
  uintptr_t start_ = 0, usable_end_ = 0, end_ = 0;

  static uintptr_t round_up(uintptr_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

  bool make_usable(uintptr_t end) {
    if (end <= usable_end_) return true;
    end = round_up(end, HUGE_PAGE);
    if (mprotect(reinterpret_cast<void*>(usable_end_), end - usable_end_, PROT_READ | PROT_WRITE))
      return false;
    usable_end_ = end;
    return true;
  }

  void join_with_next(Blocks::iterator hole) {
    const auto next = std::next(hole);
    if (next == free_.end() || hole->first + hole->second != next->first) return;
    hole->second += next->second;
    free_.erase(next);
  }
};

inline std::atomic<Arena*> arena;

}  // namespace torchlink

extern "C" {
int __real_posix_memalign(void**, size_t, size_t);
void __real_free(void*);

TORCHLINK_LINKED int __wrap_posix_memalign(void** block, size_t alignment, size_t size) {
  torchlink::Arena* arena = torchlink::arena;
  if (arena && size >= arena->SMALLEST && (*block = arena->take(size, alignment))) return 0;
  return __real_posix_memalign(block, alignment, size);
}

TORCHLINK_LINKED void __wrap_free(void* block) {
  torchlink::Arena* arena = torchlink::arena;
  arena && arena->holds(block) ? arena->give_back(block) : __real_free(block);
}
}
