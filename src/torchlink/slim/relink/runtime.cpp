// The little that a relinked libtorch needs besides its own code. torchlink defines
// MESSAGE, for Python ANNOUNCE, and for --cpu both LEVEL and HAS_LEVEL.
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC visibility push(default)
namespace c10 {
namespace detail {
[[noreturn]] void torchCheckFail(const char* function, const char* file, unsigned line,
                                 const char* message);
}
}  // namespace c10
#pragma GCC visibility pop

// What a removed function does: it throws c10::Error.
extern "C" void torchlink_removed(const char* name) {
#ifdef ANNOUNCE
  // Python code often catches any error and computes in another way. That must not be silent.
  fprintf(stderr, "torchlink: `%s` was called, but `--slim` has removed it\n", name);
#endif
  char message[8192];
  snprintf(message, sizeof message, MESSAGE, name);
  c10::detail::torchCheckFail("removed", "torchlink", 0, message);
}

#ifdef LEVEL
static void refuse_older_cpu() {
  __builtin_cpu_init();
  if (HAS_LEVEL) return;
  fputs("torchlink: this program was linked with `--cpu " LEVEL "`, and this CPU is older\n", stderr);
  _exit(1);
}
// Before any constructor of torch.
__attribute__((used, section(".init_array.00098"))) static void (*check_cpu)() = refuse_older_cpu;
#endif

// Wheels are built for an old glibc. Since 2.33 it has these names only for old binaries.
#if defined(FOR_PROGRAM) && defined(__GLIBC__) && __GLIBC_PREREQ(2, 33)
#define OLD_NAME(old, now, First, Result)                                            \
  extern "C" __attribute__((weak)) int old(int, First first, struct Result* result) { \
    return now(first, result);                                                       \
  }
OLD_NAME(__xstat, stat, const char*, stat)
OLD_NAME(__lxstat, lstat, const char*, stat)
OLD_NAME(__fxstat, fstat, int, stat)
OLD_NAME(__xstat64, stat64, const char*, stat64)
OLD_NAME(__lxstat64, lstat64, const char*, stat64)
OLD_NAME(__fxstat64, fstat64, int, stat64)
#endif
