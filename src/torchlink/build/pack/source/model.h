// The compiled model, with its weights where the loader mapped them.
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>
#include <string>

namespace torchlink {

#ifdef PROXY_CONSTRUCTOR
// torch's own proxy executor. No wheel can compile its header, so it is made by its mangled name.
void construct_proxy(void* self, const std::string& json_path, bool is_cpu,
                     void* custom_objects) asm(PROXY_CONSTRUCTOR);

inline AOTIProxyExecutorHandle new_proxy_executor() {
  struct File {  // it reads the description of its calls from a path
    const int number = syscall(SYS_memfd_create, "calls", 1 /* close on exec */);
    ~File() { close(number); }
  } file;
  const ssize_t size = sizeof PROXY_CALLS - 1;
  if (write(file.number, PROXY_CALLS, size) != size)
    throw std::runtime_error("cannot create a file in memory for the proxy executor");
  alignas(64) static char executor[1024];
  alignas(64) char empty_optional[256] = {};
  construct_proxy(executor, "/proc/self/fd/" + std::to_string(file.number), true, empty_optional);
  return reinterpret_cast<AOTIProxyExecutorHandle>(executor);
}
#else
inline AOTIProxyExecutorHandle new_proxy_executor() { return nullptr; }
#endif

// On the CPU, a run changes nothing in the model but its weights, so threads can share one.
class Model {
 public:
  Model() {
    using namespace torch::aot_inductor;
    auto constants = std::make_shared<ConstantMap>();
    auto array = std::make_shared<std::vector<ConstantHandle>>();
    compiled_ = AOTInductorModel::Create(constants, array, "cpu", std::nullopt);
    std::vector<size_t> stored;
    for (size_t i = 0; i < compiled_->num_constants(); i++)
      if (!compiled_->constant_from_folded(i)) stored.push_back(i);
    if (stored.size() != std::size(WEIGHT_OFFSETS) - 1)
      throw std::runtime_error("the model lists its weights in a way that torchlink does not know");
    const size_t* offset = WEIGHT_OFFSETS;
    for (size_t i : stored)
      constants->emplace(compiled_->constant_name(i), constant(i, torchlink_weights + *offset++));
    compiled_->update_constants_array_from_map();
    for (auto& [name, folded] : compiled_->const_run_impl(nullptr, proxy_, true))
      constants->emplace(name, folded);
    compiled_->update_constants_array_from_map();
  }

  // It takes the inputs over.
  void run(AtenTensorHandle* inputs, AtenTensorHandle* outputs) {
    std::unique_lock<std::mutex> lock(state_, std::defer_lock);
    if (HAS_STATE) lock.lock();
    compiled_->run_impl(inputs, outputs, nullptr, proxy_);
  }

 private:
  std::unique_ptr<torch::aot_inductor::AOTInductorModel> compiled_;
  AOTIProxyExecutorHandle proxy_ = new_proxy_executor();
  std::mutex state_;

  AtenTensorHandle constant(size_t i, char* place) {
    auto& m = *compiled_;
    AtenTensorHandle tensor;
    AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_create_tensor_from_blob_v2(
        m.constant_data_size(i) ? place : nullptr, m.constant_ndim(i), m.constant_shape(i),
        m.constant_stride(i), m.constant_offset(i), m.constant_dtype(i),
        aoti_torch_device_type_cpu(), -1, &tensor, m.constant_layout(i), m.opaque_metadata(i),
        m.opaque_metadata_size(i)));
    return tensor;
  }
};

}  // namespace torchlink
