// The C interface. It follows the model's wrapper and its description in one translation unit,
// which is compiled for any x86-64.
//
// The loader runs nothing of this library: constructors.ld moves the constructors out of its
// sight. They run at the first call, once the CPU is known to be new enough, and where their
// errors can be caught.
#pragma once
#include <c10/core/InferenceMode.h>
#include <c10/util/Exception.h>
#include <pthread.h>

#include "linkage.h"

extern "C" {
extern char torchlink_weights[];
extern void (*const torchlink_constructors[])(), (*const torchlink_constructors_end[])();
const char* torch_exception_get_what_without_backtrace();

// Nothing is destroyed at exit, when another thread may still be running the model.
TORCHLINK_LINKED int __wrap___cxa_atexit(void (*)(void*), void*, void*) { return 0; }
}

namespace torchlink {
inline bool is_in_weights(const void* data) {
  return data >= torchlink_weights && data < torchlink_weights + WEIGHTS_SIZE;
}
}  // namespace torchlink

#include "arena.h"
#include "arguments.h"
#include "model.h"
#include "tensors.h"
#include "threads.h"
#ifdef USES_ONEDNN
#include "weight_cache.h"
#endif

namespace torchlink {

constexpr int MOST_THREADS = 1024;

struct UnsupportedCpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void start_libtorch() {
  __builtin_cpu_init();
  if (!(HAS_LEVEL)) throw UnsupportedCpu("this model needs a CPU of level " LEVEL " or newer");
  static const std::exception_ptr failure = []() -> std::exception_ptr {
    try {
      for (auto each = torchlink_constructors; each != torchlink_constructors_end; each++) (*each)();
      arena = new Arena;
      pthread_atfork([] { arena.load()->mutex.lock(); }, [] { arena.load()->mutex.unlock(); },
                     [] { arena.load()->mutex.unlock(), forget_team(); });
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }();
  if (failure) std::rethrow_exception(failure);
}

inline void run(const DLTensor* inputs, DLManagedTensor** outputs) {
  start_libtorch();
  const c10::InferenceMode inference;
  const Threads threads;
  static Model* const model = new Model;
  std::vector<Handle> copies;
  for (int i = 0; i < INPUT_COUNT; i++)
    copies.push_back(copy_of(inputs[i], INPUTS[i].torch_dtype(), INPUTS[i].order));
  std::vector<AtenTensorHandle> given, made(RESULT_COUNT);
  given.reserve(INPUT_COUNT);
  for (Handle& copy : copies) given.push_back(copy.release());
  model->run(given.data(), made.data());
  std::vector<Handle> results(made.begin(), made.end());
  std::vector<std::unique_ptr<Output>> finished;
  for (int i = 0; i < OUTPUT_COUNT; i++)
    finished.push_back(std::make_unique<Output>(std::move(results[RESULT_OF_OUTPUT[i]]),
                                                OUTPUT_INFO[i].dtype));
  for (int i = 0; i < OUTPUT_COUNT; i++) outputs[i] = &finished[i].release()->managed;
}

inline thread_local char last_error[2048];

inline Status failed(Status status, const char* message) {
#ifdef HAS_TORCH_EXCEPTION_TEXT
  // The wrapper says only which of libtorch's functions has failed.
  if (std::strstr(message, "API call failed")) message = torch_exception_get_what_without_backtrace();
#endif
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

template <typename Call>
Status guarded(Call call) {
  try {
    call();
    return CONSTANT(OK);
  } catch (const InvalidArgument& error) {
    return failed(CONSTANT(INVALID_ARGUMENT), error.what());
  } catch (const UnsupportedCpu& error) {
    return failed(CONSTANT(UNSUPPORTED_CPU), error.what());
  } catch (const c10::Error& error) {
    return failed(CONSTANT(FAILED), error.what_without_backtrace());
  } catch (const std::exception& error) {
    return failed(CONSTANT(FAILED), error.what());
  } catch (__cxxabiv1::__forced_unwind&) {
    throw;  // the host has cancelled this thread
  } catch (...) {
    return failed(CONSTANT(FAILED), "unknown error");
  }
}

}  // namespace torchlink

extern "C" {
using namespace torchlink;

TORCHLINK_EXPORTED size_t FUNCTION(input_count)(void) { return INPUT_COUNT; }
TORCHLINK_EXPORTED size_t FUNCTION(output_count)(void) { return OUTPUT_COUNT; }
TORCHLINK_EXPORTED const char* FUNCTION(error)(void) { return last_error; }

TORCHLINK_EXPORTED const TensorInfo* FUNCTION(input)(size_t index) {
  return index < INPUT_COUNT ? &INPUT_INFO[index] : nullptr;
}

TORCHLINK_EXPORTED const TensorInfo* FUNCTION(output)(size_t index) {
  return index < OUTPUT_COUNT ? &OUTPUT_INFO[index] : nullptr;
}

TORCHLINK_EXPORTED Status FUNCTION(set_threads)(int count) {
  return guarded([&] {
    if (count < 0 || count > MOST_THREADS)
      throw InvalidArgument("the number of threads must be from 0 to " + std::to_string(MOST_THREADS));
    chosen_threads = count;
  });
}

TORCHLINK_EXPORTED Status FUNCTION(run)(const DLTensor* inputs, size_t input_count,
                                        DLManagedTensor** outputs, size_t output_count) {
  return guarded([&] {
    if (outputs) std::fill_n(outputs, output_count, nullptr);
    check_count(outputs, output_count, OUTPUT_COUNT, "output");
    check_inputs(inputs, input_count);
    torchlink::run(inputs, outputs);
  });
}
}
