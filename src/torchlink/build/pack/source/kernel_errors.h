// An error in a kernel's parallel region, such as an index out of range, becomes an exception of
// the thread that began the region.
//
// C++ ends the process when an exception leaves an OpenMP region. So the failing thread stores its
// exception and jumps out. It then waits at one barrier, after which its team jumps out too. The
// compiler expects no exception from a region, so the first thread jumps on, to the kernel's caller.
#pragma once
#include <cxxabi.h>
#include <setjmp.h>

#include <atomic>
#include <climits>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "linkage.h"

extern "C" {
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void GOMP_barrier();
}

namespace torchlink {

struct Team {
  void (*body)(void*);
  void* data;
  std::atomic<long> last_barrier{LONG_MAX};  // the number of that at which all leave
  std::mutex mutex;
  std::exception_ptr error;
};

struct Member {
  Team* team;
  long barriers = 0;  // how many it has passed
  jmp_buf exit;
};

inline thread_local Member* member;

struct Call;
inline thread_local Call* call;

// One call of a kernel.
struct Call {
  std::exception_ptr error;
  jmp_buf exit;
  Call() { call = this; }
  ~Call() { call = nullptr; }
};

// The wrapper's calls are rewritten from `kernel(...)` to `Kernel{kernel}(...)`.
template <typename... Parameters>
struct Kernel {
  void (*function)(Parameters...);
  Kernel(void (*function)(Parameters...)) : function(function) {}

  void operator()(Parameters... arguments) const {
    Call self;
    if (_setjmp(self.exit)) std::rethrow_exception(call->error);
    function(arguments...);
  }
};

inline void run_member(void* team) {
  Member self{static_cast<Team*>(team)};
  Member* const outer = member;
  member = &self;
  if (!_setjmp(self.exit)) {
    self.team->body(self.team->data);
    GOMP_barrier();  // for one that fails after the body's last barrier
  }
  member = outer;
}

// Leaves the kernel, or this thread's share of its region, with what `raise` throws.
template <typename Throw>
[[noreturn]] void fail(Throw raise) {
  if (!member && !call) raise();
  try {
    raise();
  } catch (...) {
    std::unique_lock<std::mutex> lock;
    if (member) lock = std::unique_lock<std::mutex>(member->team->mutex);
    (member ? member->team->error : call->error) = std::current_exception();
  }
  if (!member) _longjmp(call->exit, 1);
  member->team->last_barrier = member->barriers + 1;
  GOMP_barrier();
  _longjmp(member->exit, 1);
}

}  // namespace torchlink

extern "C" {
TORCHLINK_LINKED void torchlink_parallel(void (*body)(void*), void* data, unsigned threads,
                                         unsigned flags) {
  torchlink::Team team{body, data};
  GOMP_parallel(torchlink::run_member, &team, threads, flags);
  if (team.error) torchlink::fail([&] { std::rethrow_exception(std::exchange(team.error, {})); });
}

TORCHLINK_LINKED void torchlink_barrier() {
  GOMP_barrier();
  torchlink::Member* self = torchlink::member;
  if (self && ++self->barriers >= self->team->last_barrier) _longjmp(self->exit, 1);
}

TORCHLINK_LINKED void torchlink_check(bool holds, const char*, const char*, uint32_t,
                                      const char* message) {
  if (!holds) torchlink::fail([&] { throw std::runtime_error(message); });
}

TORCHLINK_LINKED void __ubsan_handle_divrem_overflow_abort(void*, void*, void*) {
  torchlink::fail([] { throw std::runtime_error("integer division by zero, or an overflow"); });
}

TORCHLINK_LINKED void torchlink_throw(void* error, std::type_info* type, void (*destroy)(void*)) {
  torchlink::fail([&] { __cxxabiv1::__cxa_throw(error, type, destroy); });
}
}
