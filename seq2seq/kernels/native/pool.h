// A memory pool for activations.
//
// A step frees and allocates the same hundred megabytes as the step before. malloc would give them back to the system,
// and every page would have to be faulted in again.
#pragma once

#include <memory>

#include "table.h"

namespace s2s {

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
