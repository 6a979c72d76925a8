// Building blocks for atomics that live in shared memory.
#pragma once

#include <atomic>
#include <cstddef>

#include "core/clock.h"

namespace snowflake
{

constexpr size_t cache_line = 64;

// Processes can share an atomic only if it is lock-free: the C++ runtime keeps its locks in the
// private memory of each process.
static_assert(std::atomic<int64_t>::is_always_lock_free);
static_assert(std::atomic<UnixTime>::is_always_lock_free);
static_assert(std::atomic<Uptime>::is_always_lock_free);

// These two are sequentially consistent.

template <typename T>
void raise_to(std::atomic<T> &atomic, T value)
{
    T current = atomic.load();
    while (current < value && !atomic.compare_exchange_weak(current, value)) {
    }
}

template <typename T>
void lower_to(std::atomic<T> &atomic, T value)
{
    T current = atomic.load();
    while (current > value && !atomic.compare_exchange_weak(current, value)) {
    }
}

} // namespace snowflake
