#include "segment/cache.h"

#include <climits>

#include "pg/function.h"
#include "pg/settings.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/standbys.h"

namespace snowflake
{

SegmentSettings segment_settings;
Shared<SequenceCache> sequence_cache{"sequence cache"};
CacheClaim (*remote_claim_hook)(const CacheRequest &request);

void define_segment_settings()
{
    define_integer_setting("pg_snowflake.segment_max_range",
                           "The most values of a sequence that are reserved at once.",
                           segment_settings.max_range, 1, 1000000000);
    define_integer_setting("pg_snowflake.segment_cache_size",
                           "The most memory that the cache of sequences grows to.",
                           segment_settings.cache_size_mb, 2, 1024, GUC_UNIT_MB);
    define_integer_setting("pg_snowflake.segment_margin",
                           "How many values a sequence skips after a takeover, at least.",
                           segment_settings.margin, 0, INT_MAX);
    Standbys::define_setting();
}

SequenceState CacheRequest::lock(SequencePage &page) const
{
    const SequenceState state = page.lock_to_write();
    if (periods != nullptr) {
        periods->admit_page(sequence, state);
        page.set_mark(periods->mark_after(state));
    } else if (count > 0) {
        refuse_dated_sequence(sequence, state);
    }
    return state;
}

LockedSlot::LockedSlot(const CacheRequest &request)
    : page(request.sequence.relation),
      slot(sequence_cache->lock(slot_key(request.sequence.relid()), request.slot_index,
                                LW_EXCLUSIVE,
                                static_cast<size_t>(segment_settings.cache_size_mb) << 20))
{
    if (const SequenceState state = request.lock(page); !(state == slot.seen))
        slot.start_over(state);
}

void LockedSlot::drop_past_periods(const Periods &periods)
{
    if (const auto next = slot.ranges.peek(); next && *next < periods.current().first)
        slot.ranges.clear();
}

std::optional<CacheClaim> LockedSlot::claim(int64 count)
{
    const auto values = slot.ranges.claim(count);
    if (!values)
        return std::nullopt;
    // While the next range is due, give an empty watch, so that this backend's next statement locks
    // the slot again and can reserve that range.
    return CacheClaim{*values, &slot.header,
                      slot.ranges.wants_range() ? PageWatch{} : page.watch()};
}

// Until the commit, a rollback can bring the sequence back, and its cached values with it.
static void free_slot_if_gone(Datum relid)
{
    if (!SearchSysCacheExists1(RELOID, relid))
        sequence_cache->free_slot(slot_key(DatumGetObjectId(relid)));
}

// The event trigger that gives back the slots of dropped sequences.
SQL_FUNCTION(segment_free_dropped)
{
    triggering_statement(fcinfo);
    bool has_slots = false;
    if (has_shared_memory())
        sequence_cache->for_each_key(
            LW_SHARED, [&](int, SlotKey key) { has_slots |= database_of(key) == MyDatabaseId; });
    if (has_slots)
        for_each_relation_of("pg_event_trigger_dropped_objects", [](Oid relid) {
            before_commit(free_slot_if_gone, ObjectIdGetDatum(relid));
        });
    PG_RETURN_VOID();
}

// The cache's columns of the view segment_status.
SQL_FUNCTION(segment_status)
{
    begin_table(fcinfo);
    for (int index = 0; index < sequence_cache->capacity(); ++index) {
        const auto [key, slot] = sequence_cache->lock_at(index, LW_SHARED);
        if (database_of(key) != MyDatabaseId) {
            slot.header.unlock();
            continue;
        }

        Row row;
        row.add(ObjectIdGetDatum(static_cast<Oid>(key)))
            .add(ObjectIdGetDatum(slot.seen.file))
            .add_bigint(slot.seen.last_value)
            .add_bigint(slot.range_size)
            .add_bigint(slot.ranges.values_left())
            .add_bigint(slot.refills)
            .add_bigint(slot.stalls);
        slot.header.unlock();
        row.append_to_table(fcinfo);
    }
    return 0;
}

SQL_FUNCTION(segment_cache_usage)
{
    sequence_cache->free_slots_of_dropped_databases();
    const SlotUsage usage = sequence_cache->usage();
    return Row{}
        .add_bigint(usage.entries)
        .add_bigint(usage.bytes)
        .add_bigint(usage.evictions)
        .add(BoolGetDatum(usage.is_evicting))
        .to_datum(fcinfo);
}

} // namespace snowflake
