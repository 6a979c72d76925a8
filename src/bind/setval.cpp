// What the replacement of setval() does.

#include "bind/calls.h"
#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "pg/catalog.h"
#include "pg/transaction.h"
#include "sequence/call_site.h"

namespace snowflake
{
namespace
{

// Opens the sequence with the checks of setval().
OpenSequence open_to_set(Oid relid, int64 value)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    sequence.require_privilege(ACL_UPDATE);
    require_writable("setval()");
    if (value < sequence.rules.min || value > sequence.rules.max)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("value %lld is outside the limits of sequence \"%s\"",
                       static_cast<long long>(value), sequence.name()),
                errdetail("They are %lld and %lld.", static_cast<long long>(sequence.rules.min),
                          static_cast<long long>(sequence.rules.max)));
    return sequence;
}

// PostgreSQL's setval() would unseal the sequence, if only for a moment.
void set_snowflake(Oid relid, const Layout &layout, int64 value, bool is_called)
{
    const OpenSequence sequence = open_to_set(relid, value);
    continue_after(sequence, layout, value, is_called);
    seal(sequence);
    sequence.close();
}

// Where PostgreSQL's setval() would unpark the sequence, this writes the page as repark() would
// leave it. So no nextval() can come in between.
void set_parked(Oid relid, int64 value)
{
    const OpenSequence sequence = open_to_set(relid, value);
    GetTopTransactionId(); // so that the commit flushes the record
    write_sequence(sequence.relation, std::min(std::max<int64>(value, 1), sequence.rules.max),
                   first_unused);
    sequence.close();
}

} // namespace

SQL_FUNCTION(served_setval)
{
    require_function_execute(PG_NARGS() < 3 ? F_SETVAL_REGCLASS_INT8 : F_SETVAL_REGCLASS_INT8_BOOL);
    SessionSequence &sequence = SessionSequence::of(PG_GETARG_OID(0));
    const int64 value = PG_GETARG_INT64(1);
    const bool is_called = PG_NARGS() < 3 || PG_GETARG_BOOL(2);

    const Binding binding = is_preloaded ? sequence.binding() : Binding{};
    if (binding.kind == Binding::snowflake)
        set_snowflake(sequence.relid(), binding.layout, value, is_called);
    else if ((!is_called || value < 1) && is_parked(sequence.relid()))
        set_parked(sequence.relid(), value);
    else
        (PG_NARGS() < 3 ? setval_oid : setval3_oid)(fcinfo);

    if (binding.kind == Binding::segment)
        sequence.segment.check.reset();
    if (is_called && (sequence.served.has_value || binding.kind == Binding::snowflake))
        remember(sequence.served, value);
    PG_RETURN_INT64(value);
}

} // namespace snowflake
