// Finding the best next tokens without computing most of the output layer. search/shortlist.py defines it.
#pragma once

#include "program.h"

namespace s2s {

struct ShortlistedLayer {
  In weight;
  std::optional<InVector> bias;
  const Packed& packed;
  Ids common;
  InVector common_bias;
  const Packed& common_packed;
  Ids offsets, targets;
  In masks;
  float margin;
};

// The results of the kernel `top_tokens`, for any number of rows.
struct TopTokens {
  void resize(Size rows, Size count);
  void find(const Kernels& kernels, In logits, In masks, const std::vector<int32_t>& mask_of_row);

  Size rows = 0, count = 0;
  std::vector<float> log_probs, normalizers;  // [rows, count] and [rows]
  std::vector<int32_t> tokens;                // [rows, count]
};

class ShortlistedBatch {
 public:
  ShortlistedBatch(const Kernels& kernels, const ShortlistedLayer& layer, Ids source_ids, Ids source_offsets);

  // `offsets` groups the rows of `states` by sentence. `found` must have its size already.
  void top_tokens(In states, Ids offsets, In masks, const std::vector<int32_t>& mask_of_row, TopTokens& found);

 private:
  void redo_unsure_rows(In states, In masks, const std::vector<int32_t>& mask_of_row, TopTokens& found);
  Out space(Size slot, Size rows, Size cols);

  Frame frame_;  // for its buffers
  const ShortlistedLayer layer_;
  Size sentences_, longest_ = 0;
  std::vector<int32_t> lists_;  // [sentences, longest]
  std::vector<int32_t> unsure_, unsure_masks_;
  TopTokens exact_;
};

}  // namespace s2s
