// The arrays that a call is given, and the checks that turn them into a kernel's arguments or refuse a wrong call.
#pragma once

#include <optional>
#include <stdexcept>

#include "table.h"

namespace s2s {

// A view of memory that somebody else owns. Its strides count elements. If DENSE, the elements have no gaps.
template <class T, int DIMENSIONS, bool DENSE>
struct View {
  T* data;
  Size shape[DIMENSIONS], strides[DIMENSIONS];
  Size size() const { return DIMENSIONS == 1 ? shape[0] : shape[0] * shape[DIMENSIONS - 1]; }
};

using In = View<const float, 2, false>;
using Out = View<float, 2, false>;
template <class T, int DIMENSIONS = 1>
using Dense = View<T, DIMENSIONS, true>;
using InVector = Dense<const float>;
using OutVector = Dense<float>;
using Ids = Dense<const int32_t>;
using IdTable = Dense<const int32_t, 2>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Returns rows * cols. Throws std::bad_alloc if no array of that shape could exist.
inline Size checked_size(Size rows, Size cols) {
  constexpr Size LIMIT = PTRDIFF_MAX / 1024;  // leaves room for padding and rounding
  require(rows >= 0 && cols >= 0, "a shape is negative");
  Size size;
  if (rows > LIMIT || cols > LIMIT || __builtin_mul_overflow(rows, cols, &size) || size > LIMIT) throw std::bad_alloc();
  return size;
}

template <class Array>
auto* data(const Array& array) {
  require(reinterpret_cast<uintptr_t>(array.data) % sizeof(float) == 0, "an array is not aligned");
  return array.data;
}

template <class Array>
Size length(const Array& array, int axis = 0) { return array.shape[axis]; }

template <class Array>
Matrix matrix(const Array& array) {
  require(array.size() == 0 || array.shape[1] == 1 || array.strides[1] == 1, "a matrix's rows must be contiguous");
  return {const_cast<float*>(data(array)), length(array, 0), length(array, 1), array.strides[0]};
}

template <class Array>
Matrix matrix(const Array& array, Size rows, Size cols) {
  require(length(array, 0) == rows && length(array, 1) == cols, "a matrix has the wrong shape");
  return matrix(array);
}

// Checks that the array has the shape of another matrix.
template <class Array>
Matrix like(const Array& array, Matrix shape) { return matrix(array, shape.rows, shape.cols); }

template <class Array>
Matrix like(const std::optional<Array>& array, Matrix shape) { return array ? like(*array, shape) : Matrix{}; }

inline Factor factor(const In& array) {
  Factor f{data(array), length(array, 0), length(array, 1), array.strides[0], array.strides[1]};
  // An axis with at most one element has no meaningful stride, and NumPy may give it any value.
  if (f.cols <= 1 || f.rows == 0) f.col_stride = 1;
  if (f.rows == 1) f.row_stride = 1;
  require(f.col_stride == 1 || f.row_stride == 1, "a factor's rows or columns must be contiguous");
  return f;
}

template <class Array>
auto* vector(const Array& array, Size size) {
  require(length(array) == size, "a vector has the wrong length");
  return data(array);
}

inline const float* vector(const std::optional<InVector>& array, Size size) {
  return array ? vector(*array, size) : nullptr;
}

// Checks that the array has `count` rows, and that every index in it is below `limit`.
template <class Array>
const int32_t* indices(const Array& array, Size count, Size limit) {
  const int32_t* ids = vector(array, count);
  for (Size i = 0, size = array.size(); i < size; ++i)
    if (ids[i] < 0 || ids[i] >= limit) throw std::out_of_range("an index is out of range");
  return ids;
}

inline const int32_t* offsets(const Ids& array, Size sentences, Size rows) {
  const int32_t* bounds = vector(array, sentences + 1);
  require(sentences >= 0 && bounds[0] == 0 && bounds[sentences] == rows, "offsets must run from 0 to the row count");
  for (Size s = 0; s < sentences; ++s) require(bounds[s] <= bounds[s + 1], "offsets must not fall");
  return bounds;
}

}  // namespace s2s
