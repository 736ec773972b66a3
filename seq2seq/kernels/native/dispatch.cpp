#include "dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#endif

namespace s2s {

#if defined(__x86_64__)

// This asks CPUID directly, because clang-cl does not link the library that __builtin_cpu_supports needs.
std::vector<std::pair<std::string, const KernelTable*>> supported_sets() {
  std::vector<std::pair<std::string, const KernelTable*>> sets{{"baseline", &baseline_table}};
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a, b, c, d, saved_registers;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return sets;
  __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2) || !has(saved_registers, 0x06)) return sets;
  sets.emplace_back("avx2", &avx2_table);
  if (has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW) && has(saved_registers, 0xE6))
    sets.emplace_back("avx512", &avx512_table);
  return sets;
}

Extensions extensions(const KernelTable* table) {
  unsigned a, b, c, d;
  if (table != &avx512_table || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return {};
  const bool vnni = c >> 11 & 1;
  const bool bfloat16 = table->matmul_bfloat16 && a > 0 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 5 & 1);
  return {vnni, bfloat16, bfloat16 && __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx};
}

FlushDenormals::FlushDenormals() : saved_mode_(_mm_getcsr()) { _mm_setcsr(saved_mode_ | 0x8040); }
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_mode_); }

#elif defined(__aarch64__)

std::vector<std::pair<std::string, const KernelTable*>> supported_sets() { return {{"neon", &baseline_table}}; }
Extensions extensions(const KernelTable*) { return {}; }

FlushDenormals::FlushDenormals() {
  __asm__ volatile("mrs %0, fpcr" : "=r"(saved_mode_));
  __asm__ volatile("msr fpcr, %0" : : "r"(saved_mode_ | 1 << 24));
}
FlushDenormals::~FlushDenormals() { __asm__ volatile("msr fpcr, %0" : : "r"(saved_mode_)); }

#else

std::vector<std::pair<std::string, const KernelTable*>> supported_sets() { return {{"baseline", &baseline_table}}; }
Extensions extensions(const KernelTable*) { return {}; }

FlushDenormals::FlushDenormals() : saved_mode_(0) {}
FlushDenormals::~FlushDenormals() {}

#endif

}  // namespace s2s
