// What the replacement of setval() does.

#include "bind/bind.h"
#include "bind/calls.h"
#include "bind/replacements.h"
#include "bind/serve.h"
#include "bind/snowflake_sequence.h"
#include "bind/upgrading.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "segment/generator.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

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

// Blocks. A program that calls nextval() and then setval() a little higher means to use the values
// in between. Here those may belong to another server or connection.

// The values from currval() to the result are this connection's own. There is no result if this
// call can take no block, as when an earlier setval() has moved currval() elsewhere. `increment` is
// 0 if the connection has not drawn from this kind of sequence.
std::optional<int64> end_of_own_values(const ServedState &state, int64 increment,
                                       FunctionCallInfo fcinfo)
{
    if (!state.has_value || increment == 0 || is_running_a_dump() ||
        sets_to_maximum(*fcinfo->flinfo))
        return std::nullopt;
    if (state.value_after_setval == state.value)
        return state.own_after_setval;
    return state.value + (increment - 1);
}

// The last value of the block, if the position is above currval() by less than a tick's span.
std::optional<int64> end_of_block(const ServedState &state, Position position, const Layout &layout)
{
    if (position.last_value <= state.value)
        return std::nullopt;
    const int64 last = position.last_value - (position.is_called ? 0 : 1);
    if (last == state.value || (last - __int128{state.value}) >> layout.time_shift() != 0)
        return std::nullopt;
    return last;
}

[[noreturn]] void report_no_block(const OpenSequence &sequence, const ServedState &state,
                                  int64 last)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot take the values of sequence %s from %lld to %lld",
                   shown_name(sequence.relid()), static_cast<long long>(state.value),
                   static_cast<long long>(last)),
            errdetail("A setval() just above currval() takes the values in between, and another "
                      "server or another call may have some of these."),
            errhint("%s. If you want no block, run DISCARD SEQUENCES first.",
                    sequence.is_parked() ? "Take a block with segment_reserve()"
                                         : "Give the sequence an INCREMENT of the block's size, so "
                                           "that each nextval() takes a block"));
}

// Each of these returns the new end_of_own_values().

std::optional<int64> set_snowflake(const SessionSequence &session, const Layout &layout,
                                   Position position, FunctionCallInfo fcinfo)
{
    const OpenSequence sequence = open_to_set(session.relid(), position.last_value);
    const ServedState &state = session.served;
    std::optional<int64> own = end_of_own_values(state, state.increment, fcinfo);
    const std::optional<int64> last = own ? end_of_block(state, position, layout) : std::nullopt;

    if (IsBinaryUpgrade) {
        restore_in_upgrade(sequence, layout, position);
    } else if (last && *last > *own) {
        const int64 end = highest_given(sequence, position.last_value, position.is_called);
        if (take_id_block(layout, *own, end)) {
            own = end;
        } else if (position.last_value == shown_id(layout)) {
            move_snowflake(sequence, layout, position, is_running_a_dump());
            own.reset();
        } else {
            report_no_block(sequence, state, *last);
        }
    } else if (!last) {
        move_snowflake(sequence, layout, position, is_running_a_dump());
        if (position.is_called && position.last_value != state.value)
            own.reset();
    }
    sequence.close();
    return own;
}

// An attached sequence has no tick, and goes by the default layout's. Returns nothing unless it has
// taken a block, which leaves the page and the cache as they are.
std::optional<int64> take_attached_block(SessionSequence &session, int64 own, Position position)
{
    const std::optional<int64> last = end_of_block(session.served, position, presets[0].layout);
    if (!last || !is_parked(session.relid()))
        return std::nullopt;

    const OpenSequence sequence = open_to_set(session.relid(), position.last_value);
    if (!take_cached_block(sequence, session.segment, own, *last))
        report_no_block(sequence, session.served, *last);
    sequence.close();
    return std::max(own, *last);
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

void set_natively(ServedState &state, Position position, FunctionCallInfo fcinfo)
{
    (PG_NARGS() < 3 ? setval_oid : setval3_oid)(fcinfo);
    if (position.is_called)
        state.native_value = position.last_value;
}

std::optional<int64> set_other(SessionSequence &session, const Binding &binding, Position position,
                               FunctionCallInfo fcinfo)
{
    const bool is_segment = binding.kind == Binding::segment;
    const std::optional<int64> own = end_of_own_values(session.served, is_segment ? 1 : 0, fcinfo);
    if (const auto end = own ? take_attached_block(session, *own, position) : std::nullopt)
        return end;

    if ((!position.is_called || position.last_value < 1) && is_parked(session.relid()))
        set_parked(session.relid(), position.last_value);
    else
        set_natively(session.served, position, fcinfo);
    if (is_segment)
        session.segment.check.reset();
    return !position.is_called || position.last_value == session.served.value ? own : std::nullopt;
}

// Without preloading, a connection hears of no change of binding, and so cannot keep one.
Binding binding_for_setval(SessionSequence &session)
{
    if (is_preloaded)
        return session.binding();
    session.lock.acquire();
    return binding_of(session.relid());
}

void set_value(SessionSequence &session, Position position, FunctionCallInfo fcinfo)
{
    const Binding binding = binding_for_setval(session);
    const bool is_snowflake = binding.kind == Binding::snowflake;
    ServedState &state = session.served;
    state.own_after_setval = is_snowflake ? set_snowflake(session, binding.layout, position, fcinfo)
                                          : set_other(session, binding, position, fcinfo);
    if (position.is_called && (state.has_value || is_snowflake))
        remember(state, position.last_value);
    state.value_after_setval = state.value;
}

} // namespace

SQL_FUNCTION(served_setval)
{
    require_function_execute(PG_NARGS() < 3 ? F_SETVAL_REGCLASS_INT8 : F_SETVAL_REGCLASS_INT8_BOOL);
    const Position position{PG_GETARG_INT64(1), PG_NARGS() < 3 || PG_GETARG_BOOL(2)};
    set_value(SessionSequence::of(PG_GETARG_OID(0)), position, fcinfo);
    PG_RETURN_INT64(position.last_value);
}

} // namespace snowflake
