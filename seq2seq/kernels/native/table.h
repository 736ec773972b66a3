// What one instruction set's build of the kernels offers. reference.py defines what each kernel computes;
// binding.cpp has checked every shape and index before one is called.
//
// This header is compiled for every instruction set, so it must hold no code that could be emitted out of line:
// the linker would keep one copy, perhaps one that the processor cannot run.
#pragma once

#include <cstddef>
#include <cstdint>

#define S2S_INLINE inline __attribute__((always_inline))

namespace s2s {

using Size = std::ptrdiff_t;

// Rows of adjacent floats, `stride` apart. An optional matrix that is absent has no data.
struct Matrix {
  float* data;
  Size rows, cols, stride;
  S2S_INLINE float* operator[](Size row) const { return data + row * stride; }
};

// A factor of a product. It may be transposed, so either stride can be the long one.
struct Factor {
  const float* data;
  Size rows, cols, row_stride, col_stride;
  S2S_INLINE const float* at(Size row, Size col) const { return data + row * row_stride + col * col_stride; }
};

struct Product {
  Factor a, b;
  const float* packed_b;  // if given, stands in for b.data
  Matrix out;
  bool accumulate;
  const float* bias;  // optional
  bool relu;
};

struct Attention {
  Matrix query, key, value;
  const int32_t *query_offsets, *key_offsets;  // [sentences + 1]
  Size sentences, heads;
  bool causal;
};

struct Norm {
  Matrix x;
  const float* gain;
  bool center;
  float epsilon;
};

struct Cell {
  Matrix x, mixed, previous;
  const float *bias, *gain;  // the gain is optional
};

struct CellGradients {
  Matrix hidden, x, previous;
  float* bias;
};

struct AdditiveAttention {
  Matrix query, key, value, coverage;  // the coverage and its weight are optional
  const int32_t *sentences, *offsets;  // of each query; of the keys
  const float *score_weight, *coverage_weight;
};

struct AdditiveGradients {
  Matrix query, key, value, coverage;
  float *score_weight, *coverage_weight;
};

struct AdamStep {
  float scale, limit, rate, beta1, beta2, epsilon, keep;
};

struct KernelTable {
  Size (*packed_size)(Size rows, Size cols);
  void (*pack)(Factor b, float* packed);
  void (*matmul)(const Product&);
  Size (*quantized_size)(Size rows, Size cols);
  void (*quantize)(Factor b, float* packed);
  void (*matmul_int8)(const Product&);
  // These need more of the processor than their set does: see Extensions.
  void (*matmul_vnni)(const Product&);
  void (*pack_bfloat16)(Factor b, float* packed);  // in the room that `pack` needs for half the rows
  void (*matmul_bfloat16)(const Product&);

  void (*add_scaled)(const float* x, float scale, float* total, Size size);
  void (*add_column_sums)(Matrix x, float* total);
  double (*squared_norm)(const float* x, Size size);
  void (*relu_backward)(Matrix y, Matrix grad);
  void (*swish)(Matrix x, float slope, float cubic, Matrix out);
  void (*swish_backward)(Matrix x, float slope, float cubic, Matrix grad);
  void (*exact_gelu)(Matrix x, Matrix out);
  void (*exact_gelu_backward)(Matrix x, Matrix grad);
  void (*rotate)(Matrix x, Matrix sinusoids, const int32_t* positions, float sign);
  void (*dropout)(Matrix x, Matrix residual, double rate, uint32_t key, uint64_t first_row, Matrix out);
  void (*gather_rows)(Matrix table, const int32_t* ids, float scale, Matrix residual, Matrix out);
  void (*scatter_rows)(Matrix x, const int32_t* ids, float scale, Matrix table);
  void (*adam)(float* weights, const float* gradient, float* mean, float* variance, Size size, AdamStep);

  void (*norm)(const Norm&, const float* bias, Matrix out);
  void (*norm_backward)(const Norm&, Matrix grad, Matrix dx, float* dgain);

  void (*attention)(const Attention&, Matrix out);
  void (*attention_backward)(const Attention&, Matrix grad, Matrix dquery, Matrix dkey, Matrix dvalue);
  void (*cached_attention)(Matrix query, Matrix key, Matrix value, const int32_t* history, Size steps, Size heads,
                           Matrix out);

  void (*lstm)(const Cell&, Matrix hidden, Matrix memory);
  void (*lstm_backward)(const Cell&, const CellGradients&, Matrix dmemory, float* dgain);
  void (*gru)(const Cell&, Matrix hidden);
  void (*gru_backward)(const Cell&, const CellGradients&);
  void (*rnn)(const Cell&, Matrix hidden);
  void (*rnn_backward)(const Cell&, const CellGradients&);
  void (*additive_attention)(const AdditiveAttention&, Matrix weights, Matrix context);
  void (*additive_attention_backward)(const AdditiveAttention&, Matrix weights, Matrix dcontext,
                                      const AdditiveGradients&);

  void (*cross_entropy)(Matrix logits, const int32_t* targets, float smoothing, bool gradient, float* losses);
  void (*paired_cross_entropy)(Matrix logits, const int32_t* targets, float smoothing, float consistency,
                               float* losses);
  void (*top_tokens)(Matrix logits, Matrix masks, const int32_t* mask_of_row, Matrix log_probs, int32_t* tokens,
                     float* normalizers);
};

extern const KernelTable baseline_table, avx2_table, avx512_table;

// The calling thread's working space, aligned for any vector. It is valid until that thread's next call.
float* scratch(Size floats);

}  // namespace s2s
