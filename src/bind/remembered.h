// An answer from the catalogs, kept until a counter of invalidations moves.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

template <typename T>
class Remembered
{
public:
    // The counter starts above 0. If the lookup itself moves it, the next call looks again.
    template <typename LookUp>
    const T &get(uint64 changes, LookUp look_up)
    {
        if (unlikely(!holds_at(changes))) {
            value_ = look_up();
            looked_up_at_ = changes;
        }
        return value_;
    }

    bool holds_at(uint64 changes) const { return looked_up_at_ == changes; }
    const T &last() const { return value_; }

private:
    uint64 looked_up_at_ = 0;
    T value_{};
};

} // namespace snowflake
