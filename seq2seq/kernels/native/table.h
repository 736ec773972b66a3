// The table of kernels that each instruction set's build fills in, and the types of their arguments. reference/ defines
// what each kernel computes, and checked.h checks every shape and index before it calls one.
//
// This header is compiled for every instruction set, so it must hold no code that could be emitted out of line. The
// linker would keep just one copy, perhaps one that the processor cannot run.
#pragma once

#include <cstddef>
#include <cstdint>

#define S2S_INLINE inline __attribute__((always_inline))

namespace s2s {

using Size = std::ptrdiff_t;

// A matrix whose rows are contiguous and `stride` floats apart. If an optional matrix is absent, `data` is null.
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

constexpr Size WIDEST_PANEL = 64;  // Every set packs a matrix in panels whose width divides this.

struct Product {
  Factor a, b;
  const float* packed_b;  // optional; it is read instead of b.data
  Size first_col;         // `out` may be a part of the product with packed_b, from this multiple of WIDEST_PANEL on
  Matrix out;
  bool accumulate;
  const float* bias;  // optional
  bool relu;
};

// How attention scores a key: scale * (query . key) + position_bias[R + clip(key - query, -R, R)][head].
struct Scoring {
  Size heads;
  float scale;
  Matrix position_bias;  // [2 R + 1][heads], optional
};

struct Attention {
  Matrix query, key, value;
  const int32_t *query_offsets, *key_offsets;  // [sentences + 1]
  Size sentences;
  Scoring scoring;
  bool causal;
};

struct AttentionGradients {
  Matrix query, key, value;
  Matrix position_bias;  // optional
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
  const int32_t *sentences, *offsets;  // the sentence of each query, and the offsets of the keys
  const float *score_weight, *coverage_weight;
};

struct AdditiveGradients {
  Matrix query, key, value, coverage;
  float *score_weight, *coverage_weight;
};

struct AdamStep {
  float scale, limit, rate, beta1, beta2, epsilon, decay_factor;
};

struct KernelTable {
  Size (*packed_size)(Size rows, Size cols);
  void (*pack)(Factor b, float* packed);
  void (*matmul)(const Product&);
  void (*matmul_listed)(Matrix a, const int32_t* offsets, Size sentences, Matrix table, const float* bias,
                        const int32_t* lists, Matrix out);
  Size (*quantized_size)(Size rows, Size cols);
  void (*quantize)(Factor b, float* packed);
  void (*matmul_int8)(const Product&);
  // These three need instructions that not every processor of their set has. See Extensions in dispatch.h.
  void (*matmul_dot_product)(const Product&);
  void (*pack_bfloat16)(Factor b, float* packed);  // needs the packed_size of half the rows
  void (*matmul_bfloat16)(const Product&);

  void (*add_scaled)(const float* x, float scale, float* total, Size size);
  void (*add_column_sums)(Matrix x, float* total);
  double (*squared_norm)(const float* x, Size size);
  void (*multiply)(Matrix x, Matrix factors, Matrix out);
  void (*relu_backward)(Matrix y, Matrix grad);
  void (*swish)(Matrix x, float slope, float cubic, Matrix out);
  void (*swish_backward)(Matrix x, float slope, float cubic, Matrix grad);
  void (*exact_gelu)(Matrix x, Matrix out);
  void (*exact_gelu_backward)(Matrix x, Matrix grad);
  void (*rotate)(Matrix x, Matrix sinusoids, const int32_t* positions, float sign);
  void (*dropout)(Matrix x, Matrix residual, double rate, uint32_t key, uint64_t first_row, Matrix out);
  void (*gather_rows)(Matrix table, const int32_t* ids, float scale, Matrix residual, Matrix out);
  void (*scatter_rows)(Matrix x, const int32_t* ids, float scale, Matrix table);
  void (*scale)(float factor, float* x, Size size);
  void (*nesterov)(float* gradient, float* momentum, Size size, float scale, float limit, float beta);
  void (*adam)(float* weights, const float* gradient, float* mean, float* variance, Size size, AdamStep);

  void (*norm)(const Norm&, const float* bias, Matrix out);
  void (*norm_backward)(const Norm&, Matrix grad, Matrix dx, float* dgain);

  void (*attention)(const Attention&, Matrix out);
  void (*attention_backward)(const Attention&, Matrix grad, const AttentionGradients&);
  void (*cached_attention)(Matrix query, Matrix key, Matrix value, const int32_t* history, Size steps,
                           const Scoring&, Matrix out);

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
  void (*paired_cross_entropy)(Matrix logits, const int32_t* targets, float smoothing, float r_drop, float* losses);
  void (*add_softmax)(Matrix logits, Matrix total);
  void (*log)(Matrix x);
  void (*top_tokens)(Matrix logits, Matrix masks, const int32_t* mask_of_row, Matrix log_probs, int32_t* tokens,
                     float* normalizers);
};

extern const KernelTable baseline_table, avx2_table, avx512_table;

// Returns working space for the calling thread, aligned for any vector. It is valid until that thread's next call.
float* scratch(Size floats);

}  // namespace s2s
