#include "remote/parking.h"

namespace snowflake
{

int64 highest_used(const OpenSequence &sequence, const SequenceState &state)
{
    if (state.last_value < 1)
        return 0;
    const bool is_unused =
        !state.is_called || (sequence.is_parked() && state.log_count == first_unused);
    return is_unused ? state.last_value - 1 : state.last_value;
}

SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state)
{
    Assert(sequence.is_parked());
    if (state.is_called && state.last_value >= 1)
        return state;
    return page.write(std::min(std::max<int64>(state.last_value, 1), sequence.rules.max),
                      first_unused);
}

} // namespace snowflake
