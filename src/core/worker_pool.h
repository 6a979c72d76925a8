// The worker ids that a server may lease, written as "0-1023" or "0-15, 32, 40-47".
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace snowflake
{

class WorkerPool
{
public:
    static constexpr size_t max_spans = 32;
    static constexpr int64_t max_id = INT32_MAX;

    // In every preset that splits the worker id into a datacenter and a machine, a datacenter has
    // this many machines. Leases are recorded under the whole worker id, so servers with and
    // without a datacenter can share a store.
    static constexpr int64_t machines_per_datacenter = 32;

    // The spans must rise and not overlap.
    static std::optional<WorkerPool> parse(std::string_view text);

    // Reads the pool as machine ids, and gives their worker ids in `datacenter`. Machine ids that
    // are too high for a datacenter are dropped.
    WorkerPool in_datacenter(int64_t datacenter) const;

    int64_t size() const;
    int64_t at(int64_t index) const;
    bool contains(int64_t id) const;
    bool operator==(const WorkerPool &other) const { return spans_ == other.spans_; }

private:
    struct Span {
        int64_t first;
        int64_t count;

        bool operator==(const Span &other) const
        {
            return first == other.first && count == other.count;
        }
    };

    std::array<Span, max_spans> spans_{}; // the unused ones are empty
};

} // namespace snowflake
