// From DLPack's tensors to libtorch's, and back.
#pragma once
#include <cstring>
#include <memory>
#include <vector>

namespace torchlink {

using Handle = torch::aot_inductor::RAIIAtenTensorHandle;
using Numbers = std::vector<int64_t>;

// With no `order`, the last dimension is the innermost.
inline Numbers dense_strides(int ndim, const int64_t* shape, const int* order = nullptr) {
  Numbers strides(ndim);
  int64_t step = 1;
  for (int place = ndim; place--;) {
    const int dimension = order ? order[place] : place;
    strides[dimension] = step;
    if (__builtin_mul_overflow(step, std::max<int64_t>(shape[dimension], 1), &step))
      throw InvalidArgument("a tensor has more elements than memory can hold");
  }
  return strides;
}

// Strides count elements, each of `item` bytes.
inline void copy_elements(char* to, const int64_t* to_strides, const char* from,
                          const int64_t* from_strides, int ndim, const int64_t* shape,
                          int64_t item) {
  int64_t run = 1;  // the elements that lie one after another on both sides
  for (int d = 0; d < ndim; d++) run *= shape[d] != 0;
  for (; ndim; run *= shape[--ndim])
    if (shape[ndim - 1] != 1 && (to_strides[ndim - 1] != run || from_strides[ndim - 1] != run)) break;
  Numbers index(ndim);
  for (int d = 0; run && d >= 0;) {
    std::memcpy(to, from, run * item);
    for (d = ndim - 1; d >= 0; index[d--] = 0) {
      const int64_t step = ++index[d] < shape[d] ? 1 : 1 - shape[d];
      to += step * to_strides[d] * item;
      from += step * from_strides[d] * item;
      if (index[d] < shape[d]) break;
    }
  }
}

// A dense copy. It is aligned as torch aligns its own, on which the last bits of a result depend.
inline Handle copy_of(const DLTensor& source, int32_t dtype, const int* order) {
  const Numbers strides = dense_strides(source.ndim, source.shape, order);
  const Numbers compact = dense_strides(source.ndim, source.shape);
  AtenTensorHandle made;
  AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_empty_strided(
      source.ndim, source.shape, strides.data(), dtype, aoti_torch_device_type_cpu(), -1, &made));
  Handle copy(made);
  copy_elements(static_cast<char*>(copy.data_ptr()), strides.data(),
                static_cast<const char*>(source.data) + source.byte_offset,
                source.strides ? source.strides : compact.data(), source.ndim, source.shape,
                source.dtype.bits / 8);
  return copy;
}

// A result, which the caller owns through its DLManagedTensor.
struct Output {
  Handle handle;
  Numbers strides;
  DLManagedTensor managed{};

  // It is copied unless it is compact and the caller may write to it, unlike to the weights.
  Output(Handle made, DLDataType type) : handle(std::move(made)) {
    int64_t ndim;
    AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_get_dim(handle, &ndim));
    DLTensor& tensor = managed.dl_tensor;
    tensor = {handle.data_ptr(), {kDLCPU, 0}, int32_t(ndim), type, handle.sizes(), handle.strides()};
    strides = dense_strides(ndim, tensor.shape);
    bool is_own = !is_in_weights(tensor.data);
    for (int d = 0; d < ndim; d++) is_own &= tensor.shape[d] < 2 || tensor.strides[d] == strides[d];
    if (!is_own) {
      int32_t dtype;
      AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(handle, &dtype));
      handle = copy_of(tensor, dtype, nullptr);
      tensor.data = handle.data_ptr();
      tensor.shape = handle.sizes();
    }
    tensor.strides = strides.data();
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) { delete static_cast<Output*>(self->manager_ctx); };
  }
};

}  // namespace torchlink
