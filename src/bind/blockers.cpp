#include "bind/blockers.h"

namespace snowflake
{

void add_guarantee_blockers(const OpenSequence &sequence, Blockers &blockers)
{
    if (sequence.relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
        blockers.add("It is temporary. Use a permanent sequence.");
    else if (!sequence.is_logged())
        blockers.add("It is unlogged, so a crash restarts it. Keep it logged.");
    if (sequence.cycles)
        blockers.add("It has CYCLE, so its values come again. Give it NO CYCLE.");
}

} // namespace snowflake
