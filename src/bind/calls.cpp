#include "bind/calls.h"

#include "bind/replacements.h"
#include "bind/snowflake_sequence.h"
#include "pg/transaction.h"
#include "segment/generator.h"
#include "sequence/altering.h"
#include "sequence/lastval.h"
#include "sequence/old_files.h"
#include "snowflake/generator.h"

namespace snowflake
{
namespace
{

// A draw that is not served changes PostgreSQL's lastval() and tells nobody. So wherever one may
// follow a bound value, the marker of lastval.h is drawn in between, and shows later whether it
// has.
enum class Sequel {
    none,    // no unserved draw can have followed the last bound value
    marked,  // one has unless the marker is still the last
    unknown, // one is likely, and the catalog of release 1.1 has no marker
};
Sequel sequel;

LocalTransactionId unserved_in = InvalidLocalTransactionId;
Odds unserved_odds;
uint64 unserved_expected; // counts the calls of expect_unserved_draws()

void mark_bound_value()
{
    sequel = draw_marker()                                    ? Sequel::marked
             : unserved_odds == Odds::likely && !XactReadOnly ? Sequel::unknown
                                                              : Sequel::none;
}

// nextval() and currval() need a preloaded library, because no other hears of a changed binding.
// The caller also needs EXECUTE on PostgreSQL's function, which is the one that the user wrote.
void require_served(Oid native_function)
{
    if (!is_preloaded)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this function is internal to pg_snowflake"),
                errhint("Call the function of the same name in schema pg_catalog."));
    if (OidIsValid(native_function))
        require_function_execute(native_function);
}

// nextval() checks the privilege for each value. Checking it only once in a statement makes up for
// the cost of the replacement.
int64 next_native(CallSite &site, SessionSequence &sequence)
{
    // A setval() that was not served may have left a value for nextval() to give.
    if (unlikely(sequence.served.is_parked.get(catalog_version,
                                               [&] { return is_parked(sequence.relid()); })) &&
        may_draw())
        repark(sequence.relid());

    if (site.via == Via::identity)
        return nextval_internal(sequence.relid(), false);
    const Stamp stamp = site.stamp_checks();
    const bool needs_check = !site.trusts(sequence.served.permitted);
    const int64 value = nextval_internal(sequence.relid(), needs_check);
    if (needs_check)
        sequence.served.permitted = stamp;
    return value;
}

int64 next_snowflake(CallSite &site, SessionSequence &session, const Layout &layout)
{
    ServedState &state = session.served;
    bool has_new_file = false;
    if (!state.check.holds(site)) {
        if (state.check.begin(site, session.lock) != SequenceCheck::unchanged) {
            const OpenSequence sequence = OpenSequence::open(session.relid());
            if (site.via != Via::identity)
                sequence.require_privilege(ACL_USAGE | ACL_UPDATE);
            site.require_may_draw();
            state.check.watch(ready_to_draw(sequence, layout));
            state.increment = sequence.rules.increment;
            has_new_file = sequence.has_new_file();
            sequence.close();
        }
        state.check.pass();
    }

    const int64 id = next_id(site, layout, state.increment);
    if (unlikely(has_new_file)) {
        const OpenSequence sequence = OpenSequence::open(session.relid());
        if (raise_old_files_near(sequence, id))
            state.check.reset(); // so that the next ID comes here too
        sequence.close();
    }
    if (!state.check.holds(site)) // a catalog has changed meanwhile
        site.close_fast_path();
    return id;
}

pg_noinline Datum draw_with_checks(FunctionCallInfo fcinfo, Via via)
{
    FmgrInfo &function = *fcinfo->flinfo;
    if (unlikely(function.fn_extra == nullptr)) {
        require_served(via == Via::identity ? InvalidOid : F_NEXTVAL);
        function.fn_extra = new_call_site(function.fn_oid, via, function.fn_mcxt);
    }
    auto &site = *static_cast<CallSite *>(function.fn_extra);
    SessionSequence &sequence = SessionSequence::of(PG_GETARG_OID(0));
    site.close_fast_path();
    site.sequence = &sequence;

    const Binding &binding = sequence.binding();
    if (binding.kind == Binding::none) {
        const int64 value = next_native(site, sequence);
        if (unlikely(may_undo_unbinding())) {
            const OpenSequence open = OpenSequence::open(sequence.relid());
            raise_old_files(open, value, value);
            open.close();
        }
        sequence.served.has_value = false;
        sequence.served.native_value = value;
        last_served = &sequence;
        PG_RETURN_INT64(value);
    }
    remember(sequence.served, binding.kind == Binding::segment
                                  ? next_value(site, sequence)
                                  : next_snowflake(site, sequence, binding.layout));
    last_served = &sequence;
    sequel = Sequel::none;
    if (unlikely(may_draw_unserved())) {
        mark_bound_value();
        site.close_fast_path();
    }
    PG_RETURN_INT64(sequence.served.value);
}

// The rest of what draw_with_checks() has recorded stays right for as long as the fast path is
// open.
inline Datum give_ready(SessionSequence &sequence, int64 value)
{
    last_served = &sequence;
    PG_RETURN_INT64(sequence.served.value = value);
}

// draw_with_checks() is not inlined, so that the fast path needs no stack frame.
inline Datum draw(FunctionCallInfo fcinfo, Via via)
{
    if (const CallSite *site = fast_site(fcinfo);
        site != nullptr && likely(site->sequence->relid() == PG_GETARG_OID(0))) {
        SessionSequence &sequence = *site->sequence;
        if (sequence.cached_binding.last().kind == Binding::segment) {
            if (take_ready_value(sequence.segment))
                return give_ready(sequence, sequence.segment.last_value);
        } else if (take_ready_id(*site)) {
            return give_ready(sequence, last_snowflake_id);
        }
    }
    return draw_with_checks(fcinfo, via);
}

// PostgreSQL can say that a sequence has no currval() only by raising an error.
std::optional<int64> native_currval(Oid relid)
{
    std::optional<int64> value;
    error_of(
        [&] { value = DatumGetInt64(DirectFunctionCall1(currval_oid, ObjectIdGetDatum(relid))); },
        [](const ErrorData *error) {
            return error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
        });
    return value;
}

bool has_native_cache(Oid relid)
{
    HeapTuple row = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(relid));
    return reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row))->seqcache > 1;
}

// Of the bound sequences, only a local segment sequence answers a native draw. It does so with a
// value beyond all that it has given, unless PostgreSQL has a cache of its own for it.
bool may_have_given_native_value(SessionSequence &session, const OpenSequence &sequence)
{
    const ServedState &state = session.served;
    if (state.value_at == unserved_expected || sequence.is_parked() ||
        session.binding().kind == Binding::snowflake)
        return false;
    const std::optional<int64> native = native_currval(session.relid());
    return native && native != state.value && native != state.native_value &&
           (has_native_cache(session.relid()) || sequence.cycles ||
            (*native > state.value) == (sequence.rules.increment > 0));
}

Datum read_value(SessionSequence &session, bool is_lastval)
{
    const OpenSequence sequence = OpenSequence::open(session.relid());
    sequence.require_privilege(ACL_SELECT | ACL_USAGE);
    if (is_lastval ? sequel == Sequel::unknown : may_have_given_native_value(session, sequence))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the last value of this session is not known"),
                errdetail("After a value of bound sequence \"%s\", the session may have called "
                          "nextval() in a place where pg_snowflake cannot intercept it.",
                          sequence.name()),
                errhint("Read the value before that, or use INSERT ... RETURNING."));
    sequence.close();
    PG_RETURN_INT64(session.served.value);
}

} // namespace

SQL_FUNCTION(served_nextval)
{
    return draw(fcinfo, Via::nextval);
}

SQL_FUNCTION(identity_nextval)
{
    return draw(fcinfo, Via::identity);
}

// This function's last argument is always null, so it cannot be declared STRICT as nextval() is.
SQL_FUNCTION(copy_nextval)
{
    if (unlikely(PG_ARGISNULL(0)))
        PG_RETURN_NULL();
    return draw(fcinfo, PG_GETARG_BOOL(1) ? Via::identity : Via::nextval);
}

SQL_FUNCTION(served_currval)
{
    require_served(F_CURRVAL);
    SessionSequence *sequence = SessionSequence::find(PG_GETARG_OID(0));
    return sequence != nullptr && sequence->served.has_value ? read_value(*sequence, false)
                                                             : currval_oid(fcinfo);
}

SQL_FUNCTION(served_lastval)
{
    require_function_execute(F_LASTVAL);
    if (!is_lastval_bound()) {
        refuse_lastval_of_key();
        return lastval(fcinfo);
    }
    if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(last_served->relid())))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("lastval is not yet defined in this session"));
    return read_value(*last_served, true);
}

void remember(ServedState &state, int64 value)
{
    state.value = value;
    // An expected draw may still come, even if nothing expects another.
    state.value_at = unserved_expected - (may_draw_unserved() ? 1 : 0);
    state.has_value = has_bound_values = true;
}

bool is_parked(Oid relid)
{
    lock_as_nextval(relid);
    relation_close(relation_open(relid, NoLock), NoLock);
    if (!is_set_up_for_stores(relid))
        return false;
    const OpenSequence sequence = OpenSequence::open(relid);
    const bool result = sequence.is_parked();
    sequence.close();
    return result;
}

bool is_lastval_bound()
{
    if (last_served == nullptr || !last_served->served.has_value)
        return false;
    if (sequel == Sequel::marked && !is_marker_last())
        last_served = nullptr;
    return last_served != nullptr;
}

void expect_unserved_draws(Odds odds)
{
    unserved_odds = may_draw_unserved() ? std::max(unserved_odds, odds) : odds;
    unserved_in = local_transaction_id();
    ++unserved_expected;
    CallSite::close_fast_paths();
    if (sequel == Sequel::none && is_lastval_bound())
        mark_bound_value();
}

bool may_draw_unserved()
{
    return unserved_in == local_transaction_id();
}

void discard_bound_values()
{
    SessionSequence::discard_served();
    last_served = nullptr;
    forget_key_drawn();
    has_bound_values = false;
}

} // namespace snowflake
