#include "sequence/key_limits.h"

namespace snowflake
{

int64 nearest_limit(const OpenSequence &sequence, int64 position)
{
    return sequence.rules.increment > 0 ? sequence.rules.max : sequence.rules.min;
}

} // namespace snowflake
