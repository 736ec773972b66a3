cmake_minimum_required(VERSION 3.18...3.31)
project(s2s_kernels LANGUAGES CXX)

# Both are off for users: if the build fails, pip falls back to the slow NumPy kernels, and a newer compiler's new
# warning must not cause that.
option(S2S_WERROR "Treat warnings as errors" OFF)
option(S2S_SANITIZE "Build with AddressSanitizer and UBSan, as scripts/sanitize does" OFF)

# The kernels use the operator ?: on vectors, which Clang has from version 10. kernels/sets.py names these versions too.
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 8)
   AND NOT (CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 10))
  message(FATAL_ERROR "The native kernels need GCC 8 or Clang 10 (on Windows, clang-cl), or newer. "
                      "This compiler is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

set(checks -Wall -Wextra)
set(optimization -O3)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  list(APPEND checks -Wno-unknown-pragmas)  # an older Clang may not know `#pragma GCC unroll`, which is only a hint
endif()
if(S2S_WERROR)
  list(APPEND checks -Werror)
endif()
if(S2S_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  list(APPEND checks ${sanitizers} -g1 -fno-omit-frame-pointer)
  set(optimization -O1)  # the instrumented kernels take far longer to compile at -O3
endif()

# Gives one of our targets the warnings, the sanitizers and the flags after TARGET. clang-cl needs a prefix on each.
function(add_flags TARGET)
  set(flags ${checks} ${ARGN})
  if(MSVC)
    list(TRANSFORM flags PREPEND "/clang:")
  endif()
  target_compile_options(${TARGET} PRIVATE ${flags})
endfunction()

nanobind_add_module(_native NB_STATIC NOMINSIZE beam.cpp binding.cpp composite.cpp decoding.cpp dispatch.cpp pool.cpp
                    program.cpp replay_binding.cpp shortlist.cpp team.cpp)
find_package(Threads REQUIRED)
target_link_libraries(_native PRIVATE Threads::Threads)
add_flags(_native)
target_link_options(_native PRIVATE ${sanitizers})
# As system headers, those of nanobind raise no warnings.
target_include_directories(_native SYSTEM PRIVATE ${NB_DIR}/include)

# Compiles kernels.cpp once more, for the instruction set that the flags after NAME allow.
# Never add -ffast-math: it changes the whole process's arithmetic, and the trainer relies on NaN staying NaN.
function(add_kernel_set NAME)
  add_library(kernels_${NAME} OBJECT kernels.cpp)
  add_flags(kernels_${NAME} ${optimization} -ffp-contract=fast -fno-math-errno ${ARGN})
  target_compile_definitions(kernels_${NAME} PRIVATE S2S_TABLE=${NAME}_table)
  target_link_libraries(_native PRIVATE kernels_${NAME})
endfunction()

# Defines MACRO in a set if the assembler knows this instruction, which an old one may not. The set then does without.
include(CheckCXXSourceCompiles)
function(add_extension NAME MACRO PREFIX INSTRUCTION)
  check_cxx_source_compiles("${PREFIX} void use() { __asm__(\"${INSTRUCTION}\" : :); } int main() {}" ${MACRO})
  if(${MACRO})
    target_compile_definitions(kernels_${NAME} PRIVATE ${MACRO})
  endif()
endfunction()

# On 64-bit Arm the baseline is NEON. Ask the compiler for its target, since a build may be a cross build.
add_kernel_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" S2S_X86)
if(S2S_X86)
  add_kernel_set(avx2 -mavx2 -mfma)
  add_kernel_set(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)
  add_extension(avx2 S2S_AVX_VNNI [[__attribute__((target("avx2")))]] "%{vex%} vpdpbusd %%ymm0, %%ymm0, %%ymm0")
  add_extension(avx512 S2S_BFLOAT16 [[__attribute__((target("avx512f")))]] "vdpbf16ps %%zmm0, %%zmm0, %%zmm0")
else()
  add_extension(baseline S2S_SDOT [[__asm__(".arch armv8.2-a+dotprod");]] "sdot v0.4s, v0.16b, v0.16b")
endif()

install(TARGETS _native LIBRARY DESTINATION seq2seq/kernels)
