#include "bind/session_sequence.h"

#include "bind/snowflake_sequence.h"
#include "segment/remote_ranges.h"
#include "sequence/write_checks.h"

extern "C" {
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"
}

namespace snowflake
{

SessionSequence *SessionSequence::find(Oid relid)
{
    if (table_ == nullptr)
        return nullptr;
    return static_cast<SessionSequence *>(hash_search(table_, &relid, HASH_FIND, nullptr));
}

SessionSequence &SessionSequence::of(Oid relid)
{
    if (SessionSequence *found = find(relid))
        return *found;

    if (table_ == nullptr) {
        HASHCTL control{};
        control.keysize = sizeof(Oid);
        control.entrysize = sizeof(SessionSequence);
        table_ = hash_create("pg_snowflake bindings", 16, &control, HASH_ELEM | HASH_BLOBS);
    }
    return *new (hash_search(table_, &relid, HASH_ENTER, nullptr)) SessionSequence(relid);
}

void SessionSequence::discard_all()
{
    hash_destroy(std::exchange(table_, nullptr));
    latest_ = nullptr;
    has_bound_values_ = false;
    ++generation_;
    CallSite::cool_all();
}

void SessionSequence::relation_invalidated(Oid relid)
{
    if (OidIsValid(relid)) {
        if (SessionSequence *sequence = find(relid))
            sequence->invalidate();
    } else if (table_ != nullptr) {
        HASH_SEQ_STATUS scan;
        hash_seq_init(&scan, table_);
        while (void *sequence = hash_seq_search(&scan))
            static_cast<SessionSequence *>(sequence)->invalidate();
    }
}

void SessionSequence::invalidate()
{
    resolved_in_ = InvalidLocalTransactionId;
    knows_binding_ = false;
    distrust(checked_);
    standing_ = {};
    if (segment_ != nullptr)
        segment_->distrust_cache();
}

void SessionSequence::resolve_again()
{
    // Acquiring the lock processes the invalidation from any binding or unbinding of the sequence.
    lock_as_nextval(relid_);
    if (!knows_binding_) {
        binding_ = binding_of(relid_);
        if (binding_.kind == Binding::segment)
            segment_ = &SegmentGenerator::of(relid_);
        knows_binding_ = true;
    }
    resolved_in_ = local_transaction_id();
}

int64 SessionSequence::next_with_checks(CallSite &site)
{
    site.cool();
    resolve();
    if (binding_.kind == Binding::none) {
        const int64 value = next_native(site);
        has_value_ = false;
        latest_ = this;
        return value;
    }
    remember(is_segment() ? segment_->next_with_checks(site) : next_snowflake(site));
    latest_ = this;
    latest_at_ = unserved_calls_;
    return value_;
}

// nextval() checks the privilege for each value. Checking it only once in a statement makes up for
// the cost of the stand-in.
int64 SessionSequence::next_native(CallSite &site)
{
    if (site.via == Via::identity || (site.trusts(checked_) && permitted_ == GetUserId()))
        return nextval_internal(relid_, false);
    const int64 value = nextval_internal(relid_, true);
    checked_ = site.stamp_checks();
    permitted_ = GetUserId();
    return value;
}

int64 SessionSequence::next_snowflake(CallSite &site)
{
    if (!site.trusts(checked_))
        check_snowflake(site);
    return increment_ == 1 ? snowflake_generator.next_with_checks(site, binding_.layout)
                           : snowflake_generator.next_spaced(site, binding_.layout, increment_);
}

void SessionSequence::check_snowflake(CallSite &site)
{
    distrust(checked_);
    const Stamp stamp = site.stamp_checks();
    if (!standing_.hold(relid_, stamp.caller) || !sealed_page_.is_unchanged()) {
        standing_ = {};
        const StandingChecks made(stamp.caller);
        const OpenSequence sequence = OpenSequence::open(relid_);
        if (site.via != Via::identity)
            sequence.require_privilege(ACL_USAGE | ACL_UPDATE);
        require_may_draw("nextval()");
        sealed_page_ = keep_sealed(sequence, binding_.layout);
        increment_ = sequence.rules.increment;
        sequence.close();
        standing_ = made;
    }
    checked_ = stamp;
}

void SessionSequence::expect_unserved_draws()
{
    auto *callback = static_cast<MemoryContextCallback *>(palloc0(sizeof(MemoryContextCallback)));
    callback->func = [](void *) {
        --live_unserved_calls_;
        ++unserved_calls_;
        CallSite::cool_all();
    };
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    ++live_unserved_calls_;
}

void SessionSequence::doubt_latest()
{
    latest_at_ = unserved_calls_ - 1;
    CallSite::cool_all();
}

bool SessionSequence::may_have_drawn_unserved(uint64 since)
{
    return live_unserved_calls_ > 0 || unserved_calls_ != since;
}

bool SessionSequence::can_draw_unserved() const
{
    const OpenSequence sequence = OpenSequence::open(relid_);
    const bool result = !sequence.is_parked() && binding_of(relid_).kind != Binding::snowflake;
    sequence.close();
    return result;
}

int64 SessionSequence::read_value(bool is_in_doubt) const
{
    const OpenSequence sequence = OpenSequence::open(relid_);
    sequence.require_privilege(ACL_SELECT | ACL_USAGE);
    if (is_in_doubt)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the last value of this session is not known"),
                errdetail("After a value of bound sequence \"%s\", the session may have drawn one "
                          "in a way that pg_snowflake does not serve.",
                          sequence.name()),
                errhint("Read the value before that, or use INSERT ... RETURNING."));
    sequence.close();
    return value_;
}

Datum SessionSequence::currval(FunctionCallInfo fcinfo)
{
    const SessionSequence *sequence = find(PG_GETARG_OID(0));
    if (sequence == nullptr || !sequence->has_value_)
        return currval_oid(fcinfo);
    PG_RETURN_INT64(sequence->read_value(may_have_drawn_unserved(sequence->value_at_) &&
                                         sequence->can_draw_unserved()));
}

Datum SessionSequence::lastval(FunctionCallInfo fcinfo)
{
    if (!is_latest_bound())
        return ::lastval(fcinfo);
    if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(latest_->relid_)))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("lastval is not yet defined in this session"));
    PG_RETURN_INT64(latest_->read_value(may_have_drawn_unserved(latest_at_)));
}

Datum SessionSequence::setval(FunctionCallInfo fcinfo)
{
    SessionSequence &sequence = of(PG_GETARG_OID(0));
    const int64 value = PG_GETARG_INT64(1);
    const bool is_called = PG_NARGS() < 3 || PG_GETARG_BOOL(2);

    sequence.resolve();
    const Binding::Kind kind = sequence.binding_.kind;
    if (kind == Binding::snowflake)
        sequence.set_snowflake(value, is_called);
    else
        (PG_NARGS() < 3 ? setval_oid : setval3_oid)(fcinfo);

    if (kind == Binding::segment) {
        SegmentGenerator::of(sequence.relid_).distrust_cache();
        repark(sequence.relid_);
    }
    if (is_called && (sequence.has_value_ || kind == Binding::snowflake))
        sequence.remember(value);
    PG_RETURN_INT64(value);
}

// PostgreSQL's setval() would unseal the sequence, if only for a moment.
void SessionSequence::set_snowflake(int64 value, bool is_called)
{
    const OpenSequence sequence = OpenSequence::open(relid_);
    sequence.require_privilege(ACL_UPDATE);
    require_writable("setval()");
    if (value < sequence.rules.min || value > sequence.rules.max)
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("value %lld is outside the limits of sequence \"%s\"",
                       static_cast<long long>(value), sequence.name()),
                errdetail("They are %lld and %lld.", static_cast<long long>(sequence.rules.min),
                          static_cast<long long>(sequence.rules.max)));
    continue_after(sequence, binding_.layout, value, is_called);
    seal(sequence);
    sequence.close();
}

} // namespace snowflake
