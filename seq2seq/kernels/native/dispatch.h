// What this processor can run, and its floating-point mode.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "table.h"

namespace s2s {

// The kernel sets that this processor and its operating system support, slowest first.
std::vector<std::pair<std::string, const KernelTable*>> supported_sets();

// Of AVX-512, that some processors have.
struct Extensions {
  bool vnni, bfloat16;
  bool quick_bfloat16;  // AMD's does twice the work of a float32 instruction in the same time; Intel's gains nothing
};

Extensions extensions(const KernelTable* table);

// While one lives, its thread treats denormal floats as zero; they can be a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace s2s
