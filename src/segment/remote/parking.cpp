#include "segment/remote/parking.h"

#include "pg/run_sql.h"
#include "pg/stable_names.h"

namespace snowflake
{
namespace
{

void set_increment(Oid relid, int64 increment)
{
    OpenSequence::open_to_alter(relid).close();
    run_command(
        psprintf("ALTER SEQUENCE %s INCREMENT BY " INT64_FORMAT, stable_name(relid), increment));
}

} // namespace

void park(Oid relid)
{
    set_increment(relid, parked_increment);
}

void unpark(Oid relid)
{
    set_increment(relid, 1);
}

SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state)
{
    Assert(sequence.is_parked());
    if (state.is_called && state.last_value >= 1)
        return state;
    return page.write(std::min(std::max<int64>(state.last_value, 1), sequence.rules.max),
                      first_unused);
}

void repark(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    if (sequence.is_parked()) {
        SequencePage page(sequence.relation);
        repark(sequence, page, page.lock_to_write());
        page.unlock();
        page.release();
    }
    sequence.close();
}

} // namespace snowflake
