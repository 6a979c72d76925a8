#include "snowflake/database_ceiling.h"

#include "core/tick_counter.h"
#include "pg/catalog.h"

extern "C" {
#include "access/relation.h"
}

namespace snowflake
{

Shared<DatabaseCeilings> database_ceilings{"database ceilings"};

namespace
{

int slot_hint;

UnixTime ceiling_in(const SequenceState &state)
{
    return std::clamp(from_unix_ms(state.last_value), distant_past, distant_future);
}

} // namespace

Oid ceiling_sequence_in(Oid schema)
{
    return extension_relation(schema, ceiling_sequence_name);
}

Coverage DatabaseCeilings::read(Oid sequence)
{
    return coverage(update(sequence, std::nullopt));
}

Coverage DatabaseCeilings::cover(Oid sequence, UnixTime now, UnixTime tick_start)
{
    const Reading slot = update(sequence, Need{now, tick_start});
    Assert(tick_start <= slot.newer.ceiling);
    await_durable(tick_start <= slot.older.ceiling ? slot.older.lsn : slot.newer.lsn);
    return coverage(slot);
}

XLogRecPtr DatabaseCeilings::rewind(Oid sequence, UnixTime limit)
{
    rewind_limit_ = limit;
    rewind_lsn_ = GetXLogInsertRecPtr();
    ++rewinds_;
    return update(sequence, std::nullopt).seen.lsn;
}

// Brings the database's slot up to date with the page and with `need`, and returns a copy.
DatabaseCeilings::Reading DatabaseCeilings::update(Oid sequence, const std::optional<Need> &need)
{
    // The key leaves the sequence out, so that what is known outlasts DROP EXTENSION.
    const SlotKey key = slot_key(InvalidOid);
    Relation relation = lock_sequence(sequence);
    SequencePage page(relation);

    // Try shared locks first, because most callers only need to read what another backend has
    // written.
    Slot *slot = &table_.lock(key, slot_hint, LW_SHARED);
    SequenceState state = page.lock_to_read();
    const auto is_up_to_date = [&] { return state == slot->seen && slot->rewinds == rewinds_; };

    if (!is_up_to_date() || is_low(*slot, need)) {
        page.unlock();
        slot->header.unlock();
        slot = &table_.lock(key, slot_hint, LW_EXCLUSIVE);
        state = page.lock_to_write();

        if (!is_up_to_date())
            reload(*slot, page, state);
        if (need && is_low(*slot, need)) {
            const Millis slack = ceiling_slack(elapsed_since(slot->loaded_at));
            const UnixTime ceiling = std::max(ceiling_in(slot->seen),
                                              ceiling_target(need->now, need->tick_start, slack));
            slot->seen = page.write(to_unix_ms(ceiling));
            slot->older = slot->newer;
            slot->newer = {ceiling, slot->seen.lsn};
        }
    }

    Assert(slot->older.ceiling <= slot->newer.ceiling && slot->older.lsn <= slot->newer.lsn);
    const Reading reading{*slot, page.watch()};
    page.release();
    slot->header.unlock();
    relation_close(relation, NoLock);
    return reading;
}

// Reads the page into the slot, when this server has not seen it before or a restore or a rewind
// has changed the ceiling.
void DatabaseCeilings::reload(Contents &slot, SequencePage &page, SequenceState state)
{
    // A ceiling that this server wrote does not become a floor, because the counters know which
    // ticks have really been issued.
    const bool is_ours = state == slot.seen;
    UnixTime ceiling = ceiling_in(state);
    UnixTime known = ceiling_in(slot.seen);

    const uint32 rewinds = rewinds_;
    if (slot.rewinds != rewinds) {
        const UnixTime limit = rewind_limit_;
        if (state.lsn <= rewind_lsn_)
            ceiling = std::min(ceiling, limit);
        known = std::min(known, limit);
        slot.floor = std::min(slot.floor, limit);
        slot.rewinds = rewinds;
    }
    if (!is_ours)
        slot.floor = std::max(slot.floor, ceiling);

    // A restore can lower the page below IDs that have been issued. Put it back.
    ceiling = std::max(ceiling, known);
    slot.seen = ceiling == ceiling_in(state) ? state : page.write(to_unix_ms(ceiling));
    slot.loaded_at = uptime();
    slot.older = slot.newer = {};
}

bool DatabaseCeilings::is_low(const Contents &slot, const std::optional<Need> &need)
{
    return need && ceiling_is_low(slot.newer.ceiling, need->now, need->tick_start,
                                  ceiling_slack(elapsed_since(slot.loaded_at)));
}

Coverage DatabaseCeilings::coverage(const Reading &slot)
{
    Mark durable;
    if (known_durable(slot.newer.lsn))
        durable = slot.newer;
    else if (known_durable(slot.older.lsn))
        durable = slot.older;
    return {slot.floor,  slot.loaded_at, durable.ceiling, slot.newer.ceiling,
            durable.lsn, slot.rewinds,   slot.page};
}

} // namespace snowflake
