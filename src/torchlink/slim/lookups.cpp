// An operator that was removed is not registered. These take the place of the dispatcher's two
// functions that would say only that. torchlink defines REMOVED, the names of the operators and
// namespaces, each between two line breaks.
#include <string.h>

extern "C" void torchlink_removed(const char* name);

static void refuse(const char* name, size_t length) {
  char line[256] = "\n";
  if (length + 3 > sizeof line) return;
  memcpy(line + 1, name, length);
  line[length + 1] = '\n';
  if (!strstr(REMOVED, line)) return;
  line[length + 1] = '\0';
  torchlink_removed(line + 1);
}

static void refuse_if_removed(const char* name) {
  refuse(name, strcspn(name, "."));
  refuse(name, strcspn(name, ":"));
}

extern "C" {

// c10::Dispatcher::findSchemaOrThrow. Its result has a destructor, so the caller makes room for it.
void* torchlink_original_find_schema(void*, void*, const char*, const char*);
void* torchlink_find_schema(void* result, void* self, const char* name, const char* overload) try {
  return torchlink_original_find_schema(result, self, name, overload);
} catch (...) {
  refuse_if_removed(name);
  throw;
}

// c10::impl::OperatorEntry::reportError. An entry starts with its name, and a std::string of
// either ABI with the address of its characters.
void torchlink_original_report_no_kernel(const char* const* entry, unsigned short key);
void torchlink_report_no_kernel(const char* const* entry, unsigned short key) {
  refuse_if_removed(*entry);
  torchlink_original_report_no_kernel(entry, key);
}
}
