// Stands in for torch_cuda.dll. Like the real one, it registers its kernels with torch's
// dispatcher as it loads, and no program calls it directly. Its one kernel uses the CPU.
using Value = unsigned long long;
extern "C" {
int aoti_torch_library_init_impl(const char* space, const char* backend, const char* file,
                                 unsigned line, void** library);
int torch_library_impl(void* library, const char* name, void (*kernel)(Value*, Value, Value),
                       Value version);
int aoti_torch_empty_strided(long long rank, const long long* sizes, const long long* strides,
                             int type, int device, int index, void** tensor);
int cudaDeviceGetAttribute(int* value, int attribute, int device);
}

namespace at::cuda {
__declspec(dllexport) int warp_size() {
  const int warp_size_attribute = 10;
  int size = 0;
  cudaDeviceGetAttribute(&size, warp_size_attribute, 0);
  return size;
}
}  // namespace at::cuda

static void empty_strided(Value* stack, Value, Value) {
  const int float32 = 6, cpu = 0;
  const long long one = 1;
  aoti_torch_empty_strided(1, &one, &one, float32, cpu, 0, reinterpret_cast<void**>(stack));
}

extern "C" int DllMain(void*, unsigned reason, void*) {
  const unsigned process_attach = 1;
  const Value torch_2_14 = 0x020eULL << 48;
  if (reason != process_attach) return 1;
  void* library;
  aoti_torch_library_init_impl("aten", "CUDA", __FILE__, __LINE__, &library);
  return torch_library_impl(library, "empty_strided", empty_strided, torch_2_14) == 0;
}
