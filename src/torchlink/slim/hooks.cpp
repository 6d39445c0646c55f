// Functions that take the place of libtorch's, where those would not know what was removed. Each
// is compiled only if libtorch's object calls it. torchlink defines REMOVED: the names of the
// operators and namespaces that are not registered, each between two line breaks.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

extern "C" void torchlink_removed(const char* name);

static inline void refuse(const char* name, size_t length) {
  char line[256] = "\n";
  if (length + 3 > sizeof line) return;
  memcpy(line + 1, name, length);
  line[length + 1] = '\n';
  if (!strstr(REMOVED, line)) return;
  line[length + 1] = '\0';
  torchlink_removed(line + 1);
}

static inline void refuse_if_removed(const char* name) {
  refuse(name, strcspn(name, "."));
  refuse(name, strcspn(name, ":"));
}

extern "C" {

#ifdef CALLS_torchlink_find_schema
// c10::Dispatcher::findSchemaOrThrow. Its result has a destructor, so the caller makes room for it.
void* torchlink_original_find_schema(void*, void*, const char*, const char*);
void* torchlink_find_schema(void* result, void* self, const char* name, const char* overload) try {
  return torchlink_original_find_schema(result, self, name, overload);
} catch (...) {
  refuse_if_removed(name);
  throw;
}
#endif

#ifdef CALLS_torchlink_report_no_kernel
// c10::impl::OperatorEntry::reportError. An entry starts with its name, and a std::string of
// either ABI with the address of its characters.
void torchlink_original_report_no_kernel(const char* const* entry, unsigned short key);
void torchlink_report_no_kernel(const char* const* entry, unsigned short key) {
  refuse_if_removed(*entry);
  torchlink_original_report_no_kernel(entry, key);
}
#endif

#ifdef CALLS_torchlink_getenv
// A limit on oneDNN that would lead to the kernels for CPUs without AVX2 is raised to that.
const char* torchlink_getenv(const char* name) {
  const char* value = getenv(name);
  bool is_limit = !strcmp(name, "ONEDNN_MAX_CPU_ISA") || !strcmp(name, "DNNL_MAX_CPU_ISA");
  if (!value || !is_limit) return value;
  return strcasecmp(value, "SSE41") && strcasecmp(value, "AVX") ? value : "AVX2";
}
#endif
}
