// Compiled once for each instruction set. All but the table has internal linkage, and the standard library's
// templates are kept out, so that no wide instruction can leak into code that another set shares.
#include "attention.h"
#include "bfloat16.h"
#include "elementwise.h"
#include "int8.h"
#include "matmul.h"
#include "norm.h"
#include "recurrent.h"
#include "softmax.h"

namespace s2s {

const KernelTable S2S_TABLE = {
    packed_size, pack, matmul, quantized_size, quantize, matmul_int8<false>,
    matmul_int8<LANES == 16>, pack_bfloat16, matmul_bfloat16,
    add_scaled, add_column_sums, squared_norm, relu_backward, swish, swish_backward,
    exact_gelu, exact_gelu_backward, rotate, dropout, gather_rows, scatter_rows, adam,
    norm, norm_backward,
    attention, attention_backward, cached_attention,
    lstm, lstm_backward, gru, gru_backward, rnn, rnn_backward, additive_attention, additive_attention_backward,
    cross_entropy, paired_cross_entropy, top_tokens,
};

}  // namespace s2s
