// PostgreSQL synchronizes a subscription's sequences in a worker, which overwrites each page and
// calls no hook. That could take a segment back, lift a seal, or put the ceiling anywhere, and
// nothing could tell afterwards what the page had held.
//
// So the command that makes sequences due synchronizes ours itself, and only ever forward. When it
// commits, the worker finds them done. Native sequences are left to the worker.

#include "bind/synchronization.h"

#include "pg/catalog.h"
#include "pg/function.h"
#include "pg/sequence_sync.h"
#include "pg/spi.h"
#include "segment/cache.h"
#include "sequence/keys/columns.h"
#include "sequence/label.h"
#include "snowflake/database_ceiling.h"
#include "snowflake/position.h"
#include "snowflake/source.h"

namespace snowflake
{

bool is_generated(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    const bool result =
        !sequence.cycles &&
        (binding_of(relid).kind != Binding::none || sequence.is_parked() ||
         read_sequence(sequence.relation).mark != 0 || is_own_object(RelationRelationId, relid) ||
         (has_shared_memory() && sequence_cache->has_slot(slot_key(relid))) ||
         has_segment_default(relid));
    sequence.close_and_unlock();
    return result;
}

void pass_segment(const OpenSequence &sequence, Position published)
{
    const SequenceRules &rules = sequence.rules;
    const int64 step = sequence.is_parked() ? 1 : rules.increment;
    const __int128 used = __int128{published.last_value} - (published.is_called ? 0 : step);
    if (used < rules.min || used > rules.max)
        return;

    SequencePage page(sequence.relation);
    const SequenceState state = page.lock_to_write();
    const __int128 next = sequence.is_parked()
                              ? __int128{highest_used(sequence, state)} + 1
                              : __int128{state.last_value} + (state.is_called ? step : 0);
    if (step > 0 ? used >= next : used <= next) {
        page.set_mark(state.mark);
        page.write(static_cast<int64>(used - (used - next) % step));
    }
    page.release();
}

namespace
{

// Such a sequence holds nothing to follow, and the publisher lets few roles read it.
bool is_internal(Oid relid)
{
    return is_own_object(RelationRelationId, relid) && get_rel_namespace(relid) != install_schema();
}

class Synchronization
{
public:
    // Only REFRESH SEQUENCES fails for a sequence. Other commands have made or dropped replication
    // slots by now, which no error would undo.
    Synchronization(Subscription &subscription, bool may_fail)
        : subscription_(subscription), level_(may_fail ? ERROR : WARNING)
    {
    }

    void follow(const PublishedSequence &published)
    {
        const Oid relid = published.relid;
        if (published.failure != nullptr)
            return report(relid, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, published.failure,
                          "When that is mended");
        if (!published.is_called && is_own_object(RelationRelationId, relid))
            return;
        if (relid == ceiling_sequence())
            return pass_ceiling(published);
        if (!may_set_sequence(subscription_, relid))
            return report(relid, ERRCODE_INSUFFICIENT_PRIVILEGE,
                          "The subscription's owner may not set it.",
                          "When that role has UPDATE on the sequence");

        const OpenSequence sequence = OpenSequence::open(relid);
        if (const Binding binding = binding_of(relid); binding.kind == Binding::snowflake)
            pass_ids(sequence, binding.layout, published);
        else
            pass_segment(sequence, {published.last_value, published.is_called});
        sequence.close_and_unlock();
    }

private:
    // This needs no privilege, since any role can take IDs as far as max_drift by drawing them.
    void pass_ceiling(const PublishedSequence &published)
    {
        const Layout &layout = presets[0].layout;
        const UnixTime ceiling = ceiling_of_value(published.last_value);
        if (may_follow(published, layout, layout.max_id_at(ceiling)))
            raise_database_floor(published.relid, ceiling);
    }

    // Release 1.1's catalog shows the sealed page, and MAXVALUE is not an ID.
    void pass_ids(const OpenSequence &sequence, const Layout &layout,
                  const PublishedSequence &published)
    {
        const int64 highest = highest_given(sequence, published.last_value, published.is_called);
        if (published.last_value != sequence.rules.max && may_follow(published, layout, highest))
            move_ids_above(layout, highest);
        seal_at(sequence, {published.last_value, published.is_called}, true);
    }

    // IDs follow as far as in a restore. Those that are further ahead only matter if this server
    // could come to give the same ones.
    bool may_follow(const PublishedSequence &published, const Layout &layout, int64 id)
    {
        if (is_within_reach(layout, id) ||
            (superuser_arg(subscription_.owner) && is_within_takeover(layout, id)))
            return true;

        const char *advance = psprintf("SELECT snowflake_advance(%lld, '%s')",
                                       static_cast<long long>(id), layout_name(layout).data());
        if (!has_other_worker(published, layout))
            report(published.relid, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
                   "The publisher's values are too far ahead of the clock, and this server could "
                   "come to give the same ones.",
                   psprintf("When a superuser has run \"%s\"", advance));
        else if (!std::exchange(has_warned_, true))
            ereport(WARNING, errmsg("the publisher's Snowflake IDs are far ahead of the clock"),
                    errdetail("This server's IDs stay with the clock, and are lower. They have "
                              "another worker id, so none repeats."),
                    errhint("To go on above the publisher's, have a superuser run: %s;", advance));
        return false;
    }

    // Whether the publisher's IDs have the same layout as this server's, and another worker id.
    bool has_other_worker(const PublishedSequence &published, const Layout &layout)
    {
        const char *label = published.label != nullptr ? published.label : "";
        if (layout.worker_bits == 0 ||
            !(parse_label_text(label).binding == binding_of(published.relid)))
            return false;
        if (!answers_) {
            Source source{subscription_.oid, subscription_.name,
                          subscription_conninfo(subscription_), must_use_password(subscription_)};
            answers_ = ask_sources_hook(lappend(NIL, &source), patience);
        }
        const std::optional<int64> own = current_worker(layout);
        foreach_ptr(const SourceAnswer, answer, *answers_) {
            if (static_worker(answer->ids, layout) == own)
                return false;
        }
        return own && *answers_ != NIL;
    }

    void report(Oid relid, int code, const char *reason, const char *condition) const
    {
        ereport(level_, errcode(code),
                errmsg("could not synchronize sequence %s", shown_name(relid)),
                errdetail("%s", reason),
                errhint("%s, run: ALTER SUBSCRIPTION %s REFRESH SEQUENCES;", condition,
                        quote_identifier(subscription_.name)));
    }

    static constexpr Millis patience{5000};

    Subscription &subscription_;
    int level_;
    std::optional<List *> answers_;
    bool has_warned_ = false;
};

// The worker runs only for an enabled subscription, so the others can wait for their ENABLE.
void synchronize_after(Node *statement)
{
    const char *name = IsA(statement, CreateSubscriptionStmt)
                           ? castNode(CreateSubscriptionStmt, statement)->subname
                       : IsA(statement, AlterSubscriptionStmt)
                           ? castNode(AlterSubscriptionStmt, statement)->subname
                           : nullptr;
    if (name == nullptr || IsBinaryUpgrade)
        return;
    Subscription &subscription = *GetSubscription(get_subscription_oid(name, false), false);

    List *relids = NIL;
    foreach_oid(relid, subscription.enabled ? pending_sequences(subscription.oid) : NIL) {
        CHECK_FOR_INTERRUPTS();
        if (is_internal(relid))
            mark_synchronized(subscription.oid, relid, InvalidXLogRecPtr);
        else if (is_generated(relid))
            relids = lappend_oid(relids, relid);
    }
    if (relids == NIL)
        return;

    Synchronization synchronization(subscription, refreshes_sequences(statement));
    foreach_ptr(const PublishedSequence, published,
                read_published(subscription, relids, label_provider)) {
        CHECK_FOR_INTERRUPTS();
        synchronization.follow(*published);
        mark_synchronized(subscription.oid, published->relid, published->lsn);
    }
}

} // namespace

SQL_FUNCTION(synchronize_sequences)
{
    synchronize_after(triggering_statement(fcinfo));
    PG_RETURN_VOID();
}

} // namespace snowflake
