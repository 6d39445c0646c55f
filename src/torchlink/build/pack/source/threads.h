// The number of threads of one run. The calling thread's OpenMP setting is the host's, and stays.
#pragma once
#include <omp.h>

#include <atomic>

namespace at {
int get_num_threads();
}

namespace torchlink {

inline std::atomic<int> chosen_threads;  // 0 until the host chooses

// OpenMP's threads do not live on in a forked child, where their former master would wait forever.
// So the child turns parallel regions off, which other packed models with this OpenMP then see too.
inline thread_local bool has_team;

inline void forget_team() {
  if (has_team) omp_set_max_active_levels(0);
}

class Threads {
 public:
  Threads() {
    // The first call on each thread applies torch's default: OMP_NUM_THREADS, or all cores.
    static thread_local const int by_default = at::get_num_threads();
    const int chosen = chosen_threads;
    const int count = !omp_get_max_active_levels() ? 1 : chosen ? chosen : by_default;
    has_team |= count > 1;
    omp_set_num_threads(count);
  }
  ~Threads() { omp_set_num_threads(of_host_); }

 private:
  const int of_host_ = omp_get_max_threads();
};

}  // namespace torchlink
