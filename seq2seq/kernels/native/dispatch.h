// Finds out which instructions this processor has, and sets its floating-point mode.
#pragma once

#include <string>
#include <vector>

#include "table.h"

namespace s2s {

// The instructions that only some processors of a set have.
struct Extensions {
  bool dot_product, bfloat16;
  // On AMD, a bfloat16 instruction does twice the work of a float32 one in the same time. On Intel it gains nothing.
  bool quick_bfloat16;
};

struct InstructionSet {
  std::string name;
  const KernelTable* table;
  Extensions extensions;
};

// Returns the kernel sets that this processor and its operating system support, slowest first.
std::vector<InstructionSet> supported_sets();

// While this object lives, its thread treats denormal floats as zero. They can be a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace s2s
