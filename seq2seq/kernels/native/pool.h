// A memory pool for activations.
//
// A step frees and allocates the same hundred megabytes as the step before. malloc would give them back to the system,
// and every page would have to be faulted in again.
#pragma once

#include <memory>

#include "table.h"

#if defined(__SANITIZE_ADDRESS__)  // GCC
#define S2S_ASAN
#elif defined(__has_feature)  // Clang
#if __has_feature(address_sanitizer)
#define S2S_ASAN
#endif
#endif

namespace s2s {

// Under AddressSanitizer, a buffer must be no larger than the array in it, or an overrun could go unnoticed.
#if defined(S2S_ASAN)
constexpr bool SANITIZED = true;
#else
constexpr bool SANITIZED = false;
#endif

class Pool;

// An array of floats from the calling thread's pool. It returns to that pool, whichever thread destroys it.
class Buffer {
 public:
  explicit Buffer(Size floats);  // throws std::bad_alloc
  ~Buffer();
  Buffer(const Buffer&) = delete;
  float* data() const { return data_; }

 private:
  std::shared_ptr<Pool> pool_;
  size_t bytes_;
  float* data_;
};

// Gives every thread's idle blocks back to the system.
void release_memory();

}  // namespace s2s
