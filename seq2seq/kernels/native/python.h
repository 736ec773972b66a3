// What both parts of the Python module need: the interpreter's lock, and NumPy's arrays as views.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <atomic>
#include <chrono>

#include "program.h"

namespace s2s {

namespace nb = nanobind;

// Releases the interpreter's lock for as long as it lives.
//
// A thread that wants the lock back and finds it taken goes to sleep, and waking up takes longer than the few lines of
// Python between two kernels. So the thread first spins for up to 0.1 ms, until the other one has entered its next
// kernel.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) { in_python.store(false); }
  ~Unlocked() {
    if (in_python.exchange(true)) {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
      while ((in_python.load() || in_python.exchange(true)) && std::chrono::steady_clock::now() < deadline) {}
    }
    PyEval_RestoreThread(state_);
  }

 private:
  static inline std::atomic<bool> in_python{false};  // This is only a hint. The lock itself does the locking.
  PyThreadState* state_;
};

// While this object lives, its thread may run kernels, and may not touch Python.
struct Computing {
  Unlocked unlocked;
  FlushDenormals flushed;
};

// The first fields of a NumPy array and of its dtype, which NumPy keeps the same in all versions. Reading them takes a
// hundredth of the time that asking for them takes, and a kernel's call does that with the interpreter's lock held.
struct NumPyArray {
  struct Type {
    PyObject head;
    PyObject* scalar_type;
    char kind, code, byte_order;
  };
  static constexpr int DENSE = 0x1, WRITABLE = 0x400;  // flags

  // Returns null unless the object is an array.
  static const NumPyArray* of(nb::handle object) {
    return PyObject_TypeCheck(object.ptr(), python_type) ? reinterpret_cast<const NumPyArray*>(object.ptr()) : nullptr;
  }

  // Tells whether its elements are of this type, and lie whole elements apart.
  template <class T>
  bool holds() const {
    for (int axis = 0; axis < dimensions; ++axis)
      if (strides[axis] % static_cast<Size>(sizeof(T))) return false;
    if constexpr (std::is_same_v<T, bool>) return type->code == '?';
    const bool is_int32 = type->code == 'i' || (type->code == 'l' && sizeof(long) == 4);
    return type->byte_order != '>' && (std::is_same_v<T, float> ? type->code == 'f' : is_int32);
  }

  static inline PyTypeObject* python_type = nullptr;  // The module sets it as it is loaded.
  PyObject head;
  void* data;
  int dimensions;
  Py_ssize_t *shape, *strides;
  PyObject* base;
  const Type* type;
  int flags;
};

inline auto optional_array(const char* name) { return nb::arg(name).none(); }

// Returns a NumPy array over the buffer, which lives at least as long as the array.
inline nb::ndarray<nb::numpy, float> to_numpy(std::shared_ptr<Buffer> buffer, size_t axes, const size_t* shape) {
  float* const floats = buffer->data();
  auto share = std::make_unique<std::shared_ptr<Buffer>>(std::move(buffer));
  const nb::capsule owner(share.get(), [](void* p) noexcept { delete static_cast<std::shared_ptr<Buffer>*>(p); });
  share.release();
  return {floats, axes, shape, owner};
}

void bind_replay(nb::module_& module);

}  // namespace s2s

// An array is never converted: a converted copy would silently swallow what a kernel writes.
template <class T, int DIMENSIONS, bool DENSE>
struct nanobind::detail::type_caster<s2s::View<T, DIMENSIONS, DENSE>> {
  using View = s2s::View<T, DIMENSIONS, DENSE>;
  NB_TYPE_CASTER(View, const_name("numpy.ndarray"))

  bool from_python(handle object, uint32_t, cleanup_list*) noexcept {
    using s2s::NumPyArray;
    const NumPyArray* const array = NumPyArray::of(object);
    const int wanted = (DENSE ? NumPyArray::DENSE : 0) | (std::is_const_v<T> ? 0 : NumPyArray::WRITABLE);
    if (!array || array->dimensions != DIMENSIONS || (array->flags & wanted) != wanted) return false;
    if (!array->template holds<std::remove_const_t<T>>()) return false;
    value.data = static_cast<T*>(array->data);
    // NumPy may give any stride to an axis with a single element, so those of a dense array are worked out.
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
      const s2s::Size dense = axis + 1 < DIMENSIONS ? array->shape[DIMENSIONS - 1] : 1;
      value.shape[axis] = array->shape[axis];
      value.strides[axis] = DENSE ? dense : array->strides[axis] / static_cast<s2s::Size>(sizeof(T));
    }
    return true;
  }
};
