// Compiled once for each instruction set. All but the table has internal linkage, and the standard library's
// templates are kept out, so that no wide instruction can leak into code that another set shares.
#include "attention.h"
#include "elementwise.h"
#include "matmul.h"
#include "norm.h"
#include "softmax.h"

namespace s2s {

const KernelTable S2S_TABLE = {
    packed_size, pack, matmul,
    add_scaled, add_column_sums, squared_norm, relu_backward, swish, swish_backward,
    dropout, gather_rows, scatter_rows, adam,
    norm, norm_backward,
    attention, attention_backward, cached_attention,
    cross_entropy, top_tokens,
};

}  // namespace s2s
