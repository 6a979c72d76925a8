#include "core/worker_pool.h"

#include "core/text.h"

namespace snowflake
{

std::optional<WorkerPool> WorkerPool::parse(std::string_view text)
{
    WorkerPool pool;
    int64_t lowest = 0;
    for (Span &span : pool.spans_) {
        const auto first = parse_integer(trim(take_until(text, "-,")), lowest, max_id);
        if (!first)
            return std::nullopt;
        const auto last = take_one_of(text, "-")
                              ? parse_integer(trim(take_until(text, ",")), *first, max_id)
                              : first;
        if (!last)
            return std::nullopt;

        span = {*first, *last - *first + 1};
        lowest = *last + 1;
        if (!take_one_of(text, ","))
            return pool;
    }
    return std::nullopt;
}

WorkerPool WorkerPool::in_datacenter(int64_t datacenter) const
{
    WorkerPool pool = *this;
    for (Span &span : pool.spans_) {
        span.count = std::clamp<int64_t>(machines_per_datacenter - span.first, 0, span.count);
        span.first += datacenter * machines_per_datacenter;
    }
    return pool;
}

int64_t WorkerPool::size() const
{
    int64_t size = 0;
    for (const Span &span : spans_)
        size += span.count;
    return size;
}

int64_t WorkerPool::at(int64_t index) const
{
    const Span *span = spans_.data();
    for (; index >= span->count; ++span)
        index -= span->count;
    return span->first + index;
}

bool WorkerPool::contains(int64_t id) const
{
    return std::any_of(spans_.begin(), spans_.end(), [id](const Span &span) {
        return id >= span.first && id - span.first < span.count;
    });
}

} // namespace snowflake
