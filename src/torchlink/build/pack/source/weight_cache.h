// Weights in the layout that oneDNN wants, converted once.
//
// That layout depends on the CPU, the input's size and the number of threads, so torch cannot
// always prepare it, and would convert the weights again in every run. Each execution of a
// primitive comes here first. A conversion of a weight keeps its result, which later runs are given.
#pragma once
#include <oneapi/dnnl/dnnl.h>
#include <sys/mman.h>

#include <map>
#include <mutex>
#include <vector>

extern "C" dnnl_status_t torchlink_original_dnnl_primitive_execute(const_dnnl_primitive_t, dnnl_stream_t,
                                                                   int, const dnnl_exec_arg_t*);

namespace torchlink {

inline void require(dnnl_status_t status) {
  if (status != dnnl_success) throw status;
}

template <typename Value>
Value query(const_dnnl_memory_desc_t layout, dnnl_query_t what) {
  Value value{};
  require(dnnl_memory_desc_query(layout, what, &value));
  return value;
}

// Destroys one of oneDNN's objects at the end of a scope.
template <typename Object, dnnl_status_t (*destroy)(Object*)>
struct Owned {
  Object* object = nullptr;
  ~Owned() { destroy(object); }
};

// One of oneDNN's memory objects.
struct Memory {
  dnnl_memory_t object;
  const_dnnl_memory_desc_t layout;
  char* data;

  explicit Memory(dnnl_memory_t memory) : object(memory) {
    require(dnnl_memory_get_memory_desc(memory, &layout));
    require(dnnl_memory_get_data_handle(memory, reinterpret_cast<void**>(&data)));
  }
  // A blocked layout is read by oneDNN alone, so no tensor of torch's can be waiting for the data.
  bool is_blocked() const {
    return query<dnnl_format_kind_t>(layout, dnnl_query_format_kind) == dnnl_blocked &&
           query<int>(layout, dnnl_query_inner_nblks_s32);
  }
  dnnl_data_type_t type() const { return query<dnnl_data_type_t>(layout, dnnl_query_data_type); }
};

inline void reorder(const Memory& from, const Memory& to, dnnl_engine_t engine, dnnl_stream_t stream) {
  Owned<dnnl_primitive_desc, dnnl_primitive_desc_destroy> description;
  Owned<dnnl_primitive, dnnl_primitive_destroy> primitive;
  require(dnnl_reorder_primitive_desc_create(&description.object, from.layout, engine, to.layout,
                                             engine, nullptr));
  require(dnnl_primitive_create(&primitive.object, description.object));
  const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from.object}, {DNNL_ARG_TO, to.object}};
  require(torchlink_original_dnnl_primitive_execute(primitive.object, stream, 2, arguments));
}

// From one blocked layout to another, oneDNN can be a hundred times slower than in two steps.
inline void convert(const Memory& from, const Memory& to, dnnl_stream_t stream) {
  dnnl_engine_t engine;
  require(dnnl_memory_get_engine(from.object, &engine));
  if (!from.is_blocked()) return reorder(from, to, engine, stream);
  Owned<dnnl_memory_desc, dnnl_memory_desc_destroy> layout;
  Owned<dnnl_memory, dnnl_memory_destroy> plain;
  require(dnnl_memory_desc_create_with_strides(
      &layout.object, query<int>(from.layout, dnnl_query_ndims_s32),
      *query<const dnnl_dims_t*>(from.layout, dnnl_query_dims), from.type(), nullptr));
  require(dnnl_memory_create(&plain.object, layout.object, engine, DNNL_MEMORY_ALLOCATE));
  reorder(from, Memory(plain.object), engine, stream);
  reorder(Memory(plain.object), to, engine, stream);
}

class WeightCache {
 public:
  // Points `to` at the converted weight. False if there is no room for that.
  bool serve(const Memory& from, const Memory& to, dnnl_stream_t stream) {
    std::lock_guard<std::mutex> lock(mutex_);
    auto& known = converted_[from.data];
    for (const Converted& each : known) {
      if (dnnl_memory_desc_equal(each.from, from.layout) && dnnl_memory_desc_equal(each.to, to.layout)) {
        require(dnnl_memory_set_data_handle(to.object, each.data));
        return true;
      }
    }
    Converted made{memory_.take(dnnl_memory_desc_get_size(to.layout), 64)};
    if (!made.data) return false;
    require(dnnl_memory_set_data_handle(to.object, made.data));
    convert(from, Memory(to.object), stream);
    require(dnnl_memory_desc_clone(&made.from, from.layout));
    require(dnnl_memory_desc_clone(&made.to, to.layout));
    known.push_back(made);
    release_pages(from);
    return true;
  }

 private:
  struct Converted {
    void* data;
    dnnl_memory_desc_t from, to;
  };
  std::mutex mutex_;
  std::map<const char*, std::vector<Converted>> converted_;
  Arena memory_;

  // The original no longer takes memory. The file brings it back if it is read again.
  static void release_pages(const Memory& original) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), start = reinterpret_cast<uintptr_t>(original.data);
    const uintptr_t first = (start + page - 1) / page * page;
    const uintptr_t end = (start + dnnl_memory_desc_get_size(original.layout)) / page * page;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
  }
};

// Whether this execution converts a weight, and has been served from the cache.
inline bool is_served(const_dnnl_primitive_t primitive, dnnl_stream_t stream, int count,
                      const dnnl_exec_arg_t* arguments) {
  const_dnnl_primitive_desc_t description;
  dnnl_primitive_kind_t kind;
  require(dnnl_primitive_get_primitive_desc(primitive, &description));
  require(dnnl_primitive_desc_query(description, dnnl_query_primitive_kind, 0, &kind));
  if (HAS_STATE || kind != dnnl_reorder) return false;
  dnnl_memory_t source = nullptr, destination = nullptr;
  for (int i = 0; i < count; i++) {
    if (arguments[i].arg == DNNL_ARG_FROM) source = arguments[i].memory;
    else if (arguments[i].arg == DNNL_ARG_TO) destination = arguments[i].memory;
    else if (arguments[i].arg != DNNL_ARG_SCRATCHPAD) return false;  // it scales the values too
  }
  if (!source || !destination) return false;
  const Memory from(source), to(destination);
  const bool is_float = from.type() == dnnl_f32 || from.type() == dnnl_bf16 || from.type() == dnnl_f16;
  if (!is_in_weights(from.data) || !is_float || to.type() != from.type() || !to.is_blocked()) return false;
  static WeightCache* const cache = new WeightCache;
  return cache->serve(from, to, stream);
}

}  // namespace torchlink

extern "C" TORCHLINK_LINKED dnnl_status_t torchlink_dnnl_primitive_execute(
    const_dnnl_primitive_t primitive, dnnl_stream_t stream, int count, const dnnl_exec_arg_t* arguments) {
  try {
    if (torchlink::is_served(primitive, stream, count, arguments)) return dnnl_success;
  } catch (dnnl_status_t failure) {
    return failure;
  }
  return torchlink_original_dnnl_primitive_execute(primitive, stream, count, arguments);
}
