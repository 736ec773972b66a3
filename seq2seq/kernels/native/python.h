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

// Python<T>::Type is what Python passes for a parameter of the type T, and `convert` turns it into one.
template <class T>
struct Python {
  using Type = T;
  static T convert(T value) { return value; }
};

template <class T, int DIMENSIONS, bool DENSE>
struct Python<View<T, DIMENSIONS, DENSE>> {
  using Type = const std::conditional_t<DENSE, nb::ndarray<T, nb::ndim<DIMENSIONS>, nb::c_contig, nb::device::cpu>,
                                        nb::ndarray<T, nb::ndim<DIMENSIONS>, nb::device::cpu>>&;
  static View<T, DIMENSIONS, DENSE> convert(Type array) {
    View<T, DIMENSIONS, DENSE> view{array.data(), {}, {}};
    for (int axis = 0; axis < DIMENSIONS; ++axis)
      view.shape[axis] = array.shape(axis), view.strides[axis] = array.stride(axis);
    return view;
  }
};

template <class T, int DIMENSIONS, bool DENSE>
struct Python<std::optional<View<T, DIMENSIONS, DENSE>>> {
  using Given = Python<View<T, DIMENSIONS, DENSE>>;
  using Type = const std::optional<std::decay_t<typename Given::Type>>&;
  static std::optional<View<T, DIMENSIONS, DENSE>> convert(Type array) {
    return array ? std::optional(Given::convert(*array)) : std::nullopt;
  }
};

// Arrays are never converted: a converted copy would silently swallow what a kernel writes.
inline auto array(const char* name) { return nb::arg(name).noconvert(); }
inline auto optional_array(const char* name) { return nb::arg(name).noconvert().none(); }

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
