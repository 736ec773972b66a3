// Converts Python's arrays to the views that the kernels take, with the checks that keep a wrong call from crashing.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <stdexcept>

#include "table.h"

namespace s2s {

namespace nb = nanobind;

using In = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;
using Out = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;
template <class T, int DIMENSIONS = 1>
using Dense = nb::ndarray<T, nb::ndim<DIMENSIONS>, nb::c_contig, nb::device::cpu>;
using InVector = Dense<const float>;
using OutVector = Dense<float>;
using Ids = Dense<const int32_t>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class Array>
auto* data(const Array& array) {
  require(reinterpret_cast<uintptr_t>(array.data()) % sizeof(float) == 0, "an array is not aligned");
  return array.data();
}

template <class Array>
Size length(const Array& array, size_t axis = 0) { return static_cast<Size>(array.shape(axis)); }

template <class Array>
Matrix matrix(const Array& array) {
  require(array.size() == 0 || array.shape(1) == 1 || array.stride(1) == 1, "a matrix's rows must be contiguous");
  return {const_cast<float*>(data(array)), length(array, 0), length(array, 1), static_cast<Size>(array.stride(0))};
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
  Factor f{data(array), length(array, 0), length(array, 1), array.stride(0), array.stride(1)};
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
  for (size_t i = 0, size = array.size(); i < size; ++i)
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
