#include "dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace s2s {

#if defined(__x86_64__)

// This asks CPUID directly, because clang-cl does not link the library that __builtin_cpu_supports needs.
std::vector<InstructionSet> supported_sets() {
  std::vector<InstructionSet> sets{{"baseline", &baseline_table, {}}};
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a, b, c, d, saved_registers, later = 0;
  const bool is_amd = __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return sets;
  __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2) || !has(saved_registers, 0x06)) return sets;
  const bool avx512 = has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW) && has(saved_registers, 0xE6);
  const bool avx512_vnni = c >> 11 & 1;
  if (a > 0) __get_cpuid_count(7, 1, &later, &b, &c, &d);
  const bool avx_vnni = later >> 4 & 1, bfloat16 = avx512_table.matmul_bfloat16 && (later >> 5 & 1);

  sets.push_back({"avx2", &avx2_table, {}});
  // This is a set by itself, so that "avx2" runs the same instructions on every processor.
  if (avx_vnni) sets.push_back({"avx2-vnni", &avx2_table, {true, false, false}});
  if (avx512) sets.push_back({"avx512", &avx512_table, {avx512_vnni, bfloat16, bfloat16 && is_amd}});
  return sets;
}

FlushDenormals::FlushDenormals() : saved_mode_(_mm_getcsr()) { _mm_setcsr(saved_mode_ | 0x8040); }
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_mode_); }

#elif defined(__aarch64__)

std::vector<InstructionSet> supported_sets() {
#if defined(__APPLE__)
  const bool dot_product = true;
#elif defined(__linux__)
  const bool dot_product = getauxval(AT_HWCAP) >> 20 & 1;  // HWCAP_ASIMDDP
#else
  const bool dot_product = false;
#endif
  std::vector<InstructionSet> sets{{"neon", &baseline_table, {}}};
  if (dot_product) sets.push_back({"neon-dot", &baseline_table, {true, false, false}});
  return sets;
}

FlushDenormals::FlushDenormals() {
  __asm__ volatile("mrs %0, fpcr" : "=r"(saved_mode_));
  __asm__ volatile("msr fpcr, %0" : : "r"(saved_mode_ | 1 << 24));
}
FlushDenormals::~FlushDenormals() { __asm__ volatile("msr fpcr, %0" : : "r"(saved_mode_)); }

#else

std::vector<InstructionSet> supported_sets() { return {{"baseline", &baseline_table, {}}}; }

FlushDenormals::FlushDenormals() : saved_mode_(0) {}
FlushDenormals::~FlushDenormals() {}

#endif

}  // namespace s2s
