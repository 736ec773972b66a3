#include "pool.h"

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <pthread.h>
#include <sys/mman.h>
#endif
#if defined(__GLIBC__)
#include <malloc.h>
#endif

#if defined(S2S_ASAN)
#include <sanitizer/asan_interface.h>
#endif

namespace s2s {
namespace {

// AddressSanitizer knows only the memory that malloc hands out, so it would miss an overrun into the rest of a pool's
// block. Under the sanitizer, each buffer therefore gets a margin on both sides, and all but its own floats are
// poisoned: to touch them is an error.
#if defined(S2S_ASAN)
constexpr Size MARGIN = 1024;  // floats
void poison(const void* start, size_t bytes) { __asan_poison_memory_region(start, bytes); }
void unpoison(const void* start, size_t bytes) { __asan_unpoison_memory_region(start, bytes); }
#else
constexpr Size MARGIN = 0;
void poison(const void*, size_t) {}
void unpoison(const void*, size_t) {}
#endif

// Blocks are whole pages from the system rather than from malloc, so that what a pool gives up is really free again.
constexpr size_t PAGE = 4096;
// A larger block is not kept: it is either needed only once, or the work on it far outweighs its page faults.
constexpr size_t LARGEST_KEPT = 64 << 20;
constexpr size_t MOST_WASTED = 16 << 20;  // the most bytes by which a reused block may be too large

float* map_pages(size_t bytes) {
#if defined(_WIN32)
  void* pages = VirtualAlloc(nullptr, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
  if (!pages) throw std::bad_alloc();
#else
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#endif
  return static_cast<float*>(pages);
}

void unmap_pages(float* pages, size_t bytes) {
  unpoison(pages, bytes);  // the system may give these addresses to somebody else
#if defined(_WIN32)
  VirtualFree(pages, 0, MEM_RELEASE);
#else
  munmap(pages, bytes);
#endif
}

// Rounds a size up to one of eight classes for each doubling, so that a batch with a few more tokens than the last one
// can use the same blocks.
size_t size_class(size_t bytes) {
  size_t unit = PAGE;
  while (unit * 16 <= bytes) unit *= 2;
  return (std::max<size_t>(bytes, 1) + unit - 1) / unit * unit;
}

// All pools share one lock, since it is held only briefly once the pools have their blocks. The lock and the list are
// never destroyed, because arrays can outlive static objects at exit.
std::mutex& pools_lock = *new std::mutex;
std::vector<Pool*>& pools = *new std::vector<Pool*>;

#if !defined(_WIN32)
// A thread may hold the lock without holding Python's, so another thread could fork at that moment. The
// fork waits for the lock, since the child would otherwise never get it.
[[maybe_unused]] const int forks_wait =
    pthread_atfork([] { pools_lock.lock(); }, [] { pools_lock.unlock(); }, [] { pools_lock.unlock(); });
#endif

}  // namespace

// Each thread has its own pool, so that a block is reused by the core whose cache still holds it.
class Pool {
 public:
  Pool() {
    std::lock_guard<std::mutex> guard(pools_lock);
    pools.push_back(this);
  }

  ~Pool() {
    std::lock_guard<std::mutex> guard(pools_lock);
    release();
    pools.erase(std::find(pools.begin(), pools.end(), this));
  }

  // Finds a block of at least `bytes`, and sets `bytes` to its real size.
  float* take(size_t& bytes) {
    auto best = idle_.rend();
    for (auto block = idle_.rbegin(); block != idle_.rend(); ++block) {
      if (block->bytes < bytes) continue;
      if (best == idle_.rend() || block->bytes < best->bytes) best = block;
      if (block->bytes == bytes) break;
    }
    // A block that is much too large is taken only when the pool is full. That serves a search, which asks for less at
    // each step as its sentences end.
    if (best != idle_.rend() && best->bytes > bytes + bytes / 4) {
      const bool room = held_ + bytes <= peak_ + peak_ / 8;
      if (room || used_ + best->bytes > peak_ || best->bytes - bytes > MOST_WASTED) best = idle_.rend();
    }
    float* data;
    if (best != idle_.rend()) {
      data = best->data, bytes = best->bytes;
      idle_.erase(std::next(best).base());
    } else {
      // The pool holds little more than was ever in use at once, so blocks that have long been idle make room.
      const size_t peak = std::max(peak_, used_ + bytes);
      shrink_to(peak + peak / 8 - bytes);
      if (idle_.capacity() <= blocks_) idle_.reserve(2 * blocks_ + 16);  // so that give_back cannot fail
      data = map_pages(bytes);
      held_ += bytes, ++blocks_;
    }
    used_ += bytes;
    peak_ = std::max(peak_, used_);
    return data;
  }

  void give_back(float* data, size_t bytes) noexcept {
    used_ -= bytes;
    if (bytes <= LARGEST_KEPT) return idle_.push_back({data, bytes});
    unmap_pages(data, bytes);
    held_ -= bytes, --blocks_;
  }

  void release() noexcept {
    shrink_to(0);
    peak_ = used_;
  }

 private:
  struct Idle {
    float* data;
    size_t bytes;
  };

  void shrink_to(size_t bytes) noexcept {
    auto block = idle_.begin();
    for (; block != idle_.end() && held_ > bytes; ++block) {
      unmap_pages(block->data, block->bytes);
      held_ -= block->bytes, --blocks_;
    }
    idle_.erase(idle_.begin(), block);
  }

  std::vector<Idle> idle_;  // longest idle first
  size_t blocks_ = 0;       // idle or in use
  size_t held_ = 0;         // bytes in all blocks
  size_t used_ = 0;         // bytes in the blocks that are in use
  size_t peak_ = 0;         // the most that `used_` has been
};

Buffer::Buffer(Size floats) : bytes_(size_class((floats + 2 * MARGIN) * sizeof(float))) {
  thread_local const std::shared_ptr<Pool> own = std::make_shared<Pool>();
  pool_ = own;
  std::lock_guard<std::mutex> guard(pools_lock);
  float* const block = pool_->take(bytes_);
  data_ = block + MARGIN;
  poison(block, bytes_);
  unpoison(data_, floats * sizeof(float));
}

Buffer::~Buffer() {
  std::lock_guard<std::mutex> guard(pools_lock);
  float* const block = data_ - MARGIN;
  poison(block, bytes_);
  pool_->give_back(block, bytes_);
}

void release_memory() {
  std::lock_guard<std::mutex> guard(pools_lock);
  for (Pool* pool : pools) pool->release();
#if defined(__GLIBC__)
  malloc_trim(0);  // Also return what other code has freed: training a tokenizer leaves tens of megabytes.
#endif
}

float* scratch(Size floats) {
  constexpr Size LINE = 16;  // floats in a cache line
  thread_local std::vector<float> space;
  if (static_cast<Size>(space.size()) < floats + LINE) {
    unpoison(space.data(), space.capacity() * sizeof(float));  // resizing reads and writes it
    space.resize(floats + LINE);
  }
  float* const aligned = space.data() + (LINE - reinterpret_cast<uintptr_t>(space.data()) / sizeof(float) % LINE);
  poison(space.data(), space.capacity() * sizeof(float));
  unpoison(aligned, floats * sizeof(float));
  return aligned;
}

}  // namespace s2s
