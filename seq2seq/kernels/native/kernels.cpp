// This file is compiled once for each instruction set, and exports only that set's table of kernels. Everything else
// has internal linkage and avoids the standard library's templates. Otherwise the linker could pick this set's copy of
// a function for all sets, and a processor without these instructions would crash in it.
#include "attention.h"
#include "bfloat16.h"
#include "elementwise.h"
#include "int8.h"
#include "matmul.h"
#include "norm.h"
#include "recurrent.h"
#include "softmax.h"

namespace s2s {
namespace {

constexpr KernelTable make_table() {
  KernelTable table{};

  table.packed_size = packed_size;
  table.pack = pack;
  table.matmul = matmul;
  table.matmul_listed = matmul_listed;
  table.quantized_size = quantized_size;
  table.quantize = quantize;
  table.matmul_int8 = matmul_int8<false>;
  table.matmul_dot_product = matmul_int8<HAS_DOT_PRODUCT>;
  table.pack_bfloat16 = pack_bfloat16;
  table.matmul_bfloat16 = matmul_bfloat16;

  table.add_scaled = add_scaled;
  table.add_column_sums = add_column_sums;
  table.squared_norm = squared_norm;
  table.multiply = multiply;
  table.relu_backward = relu_backward;
  table.swish = swish;
  table.swish_backward = swish_backward;
  table.exact_gelu = exact_gelu;
  table.exact_gelu_backward = exact_gelu_backward;
  table.rotate = rotate;
  table.dropout = dropout;
  table.gather_rows = gather_rows;
  table.scatter_rows = scatter_rows;
  table.scale = scale;
  table.nesterov = nesterov;
  table.adam = adam;

  table.norm = norm;
  table.norm_backward = norm_backward;

  table.attention = attention;
  table.attention_backward = attention_backward;
  table.cached_attention = cached_attention;

  table.lstm = lstm;
  table.lstm_backward = lstm_backward;
  table.gru = gru;
  table.gru_backward = gru_backward;
  table.rnn = rnn;
  table.rnn_backward = rnn_backward;
  table.additive_attention = additive_attention;
  table.additive_attention_backward = additive_attention_backward;

  table.cross_entropy = cross_entropy;
  table.paired_cross_entropy = paired_cross_entropy;
  table.add_softmax = add_softmax;
  table.log = log;
  table.top_tokens = top_tokens;

  return table;
}

}  // namespace

// It must be constexpr: an initialiser that ran when the module is loaded could use this set's instructions.
extern constexpr KernelTable S2S_TABLE = make_table();

}  // namespace s2s
