#include "shortlist.h"

namespace s2s {
namespace {

enum Space { LISTED_LOGITS, UNSURE_STATES, WHOLE_LOGITS, SPACES };

In columns(In matrix, Size start, Size stop) {
  require(start <= stop && stop <= length(matrix, 1), "a matrix is too narrow");
  return {matrix.data + start, {length(matrix), stop - start}, {matrix.strides[0], matrix.strides[1]}};
}

Out columns(Out matrix, Size start, Size stop) {
  return {matrix.data + start, {length(matrix), stop - start}, {matrix.strides[0], 1}};
}

In input(Out matrix) { return {matrix.data, {length(matrix), length(matrix, 1)}, {matrix.strides[0], 1}}; }

Ids ids(const std::vector<int32_t>& values) { return {values.data(), {static_cast<Size>(values.size())}, {1}}; }

}  // namespace

void TopTokens::resize(Size new_rows, Size new_count) {
  rows = new_rows, count = new_count;
  log_probs.resize(checked_size(rows, count)), tokens.resize(rows * count), normalizers.resize(rows);
}

void TopTokens::find(const Kernels& kernels, In logits, In masks, const std::vector<int32_t>& mask_of_row) {
  kernels.top_tokens(logits, masks, ids(mask_of_row), {log_probs.data(), {rows, count}, {count, 1}},
                     {tokens.data(), {rows, count}, {count, 1}}, {normalizers.data(), {rows}, {1}});
}

ShortlistedBatch::ShortlistedBatch(const Kernels& kernels, const ShortlistedLayer& layer, Ids source_ids,
                                   Ids source_offsets)
    : frame_(kernels, SPACES), layer_(layer), sentences_(length(source_offsets) - 1) {
  require(length(layer.common) > 0, "there is no column for the rest");
  const int32_t* const bounds = offsets(source_offsets, sentences_, length(source_ids));
  const int32_t* const source = indices(source_ids, length(source_ids), length(layer.offsets) - 1);
  // A bit for each token puts a list in order, and drops its repeats.
  std::vector<uint64_t> is_listed(length(layer.weight) / 64 + 1);
  std::vector<int32_t> listed;
  std::vector<Size> ends{0};
  for (Size s = 0; s < sentences_; ++s) {
    for (const int32_t* id = source + bounds[s]; id < source + bounds[s + 1]; ++id) {
      const int32_t start = data(layer.offsets)[*id], stop = data(layer.offsets)[*id + 1];
      require(0 <= start && start <= stop && stop <= length(layer.targets), "the lists' offsets are out of order");
      const int32_t* const targets = indices(Ids{layer.targets.data + start, {stop - start}, {1}}, stop - start,
                                             length(layer.weight));
      for (Size i = 0; i < stop - start; ++i) is_listed[targets[i] / 64] |= uint64_t{1} << targets[i] % 64;
    }
    for (size_t word = 0; word < is_listed.size(); ++word)
      for (uint64_t& bits = is_listed[word]; bits; bits &= bits - 1)
        listed.push_back(64 * word + __builtin_ctzll(bits));
    longest_ = std::max<Size>(longest_, listed.size() - ends.back());
    ends.push_back(listed.size());
  }
  lists_.assign(checked_size(sentences_, longest_), -1);
  for (Size s = 0; s < sentences_; ++s)
    std::copy(listed.begin() + ends[s], listed.begin() + ends[s + 1], lists_.begin() + s * longest_);
}

void ShortlistedBatch::top_tokens(In states, Ids offsets, In masks, const std::vector<int32_t>& mask_of_row,
                                  TopTokens& found) {
  const Kernels& k = frame_.kernels;
  const Size shared = length(layer_.common), width = shared + longest_;
  const Out logits = space(LISTED_LOGITS, length(states), width);
  k.matmul_packed(states, layer_.common_packed, columns(logits, 0, shared), false, layer_.common_bias, false);
  k.matmul_listed(states, offsets, layer_.weight, layer_.bias, {lists_.data(), {sentences_, longest_}, {longest_, 1}},
                  columns(logits, shared, width));
  found.find(k, input(logits), columns(layer_.masks, 0, width), mask_of_row);

  unsure_.clear();
  for (Size s = 0; s < sentences_; ++s) {
    for (int32_t row = offsets.data[s]; row < offsets.data[s + 1]; ++row) {
      for (Size i = row * found.count; i < (row + 1) * found.count; ++i) {
        const int32_t column = found.tokens[i];
        found.tokens[i] = column < shared ? data(layer_.common)[column] : lists_[s * longest_ + column - shared];
      }
      const float lead = found.log_probs[row * found.count] + found.normalizers[row] - matrix(logits)[row][shared - 1];
      if (lead < layer_.margin) unsure_.push_back(row);
    }
  }
  if (!unsure_.empty()) redo_unsure_rows(states, masks, mask_of_row, found);
}

void ShortlistedBatch::redo_unsure_rows(In states, In masks, const std::vector<int32_t>& mask_of_row,
                                        TopTokens& found) {
  const Kernels& k = frame_.kernels;
  const Size rows = static_cast<Size>(unsure_.size()), count = found.count;
  const Out chosen = space(UNSURE_STATES, rows, length(states, 1));
  const Out logits = space(WHOLE_LOGITS, rows, length(layer_.weight));
  k.gather_rows(states, ids(unsure_), 1, {}, chosen);
  k.matmul_packed(input(chosen), layer_.packed, logits, false, layer_.bias, false);
  unsure_masks_.clear();
  for (int32_t row : unsure_) unsure_masks_.push_back(mask_of_row[row]);
  exact_.resize(rows, count);
  exact_.find(k, input(logits), masks, unsure_masks_);
  for (Size i = 0; i < rows; ++i) {
    std::copy_n(&exact_.log_probs[i * count], count, &found.log_probs[unsure_[i] * count]);
    std::copy_n(&exact_.tokens[i * count], count, &found.tokens[unsure_[i] * count]);
    found.normalizers[unsure_[i]] = exact_.normalizers[i];
  }
}

Out ShortlistedBatch::space(Size slot, Size rows, Size cols) {
  frame_.make_empty(slot, rows, cols, 2);
  return Parameter<Out>::of(frame_.get({{}, slot}));
}

}  // namespace s2s
