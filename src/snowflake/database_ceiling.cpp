#include "snowflake/database_ceiling.h"

#include "core/tick_counter.h"
#include "sequence/durability.h"
#include "sequence/slot_table.h"

namespace snowflake
{
namespace
{

struct Mark {
    UnixTime ceiling = distant_past;
    XLogRecPtr lsn = InvalidXLogRecPtr;
};

struct Contents {
    SequenceState seen{};
    UnixTime floor = distant_past; // the highest value on the page that we did not write
    Uptime loaded_at{};
    Mark older; // still in use while `newer` is on its way to disk
    Mark newer;
    uint32 rewinds = 0;
};

struct Slot : Contents {
    SlotHeader header;

    void forget() { static_cast<Contents &>(*this) = {}; }
};

struct Need {
    UnixTime now;
    UnixTime tick_start;
};

struct Reading : Contents {
    PageWatch page;
};

struct Ceilings {
    explicit Ceilings(int tranche) : table(tranche) {}

    SlotTable<Slot, 512> table;

    // The last rewind. `rewinds` is raised after the other two are set, and read before them.
    std::atomic<UnixTime> rewind_limit{};
    std::atomic<XLogRecPtr> rewind_lsn{InvalidXLogRecPtr};
    std::atomic<uint32> rewinds{0};
};

Shared<Ceilings> ceilings{"database ceilings"};
int slot_hint;

UnixTime ceiling_in(const SequenceState &state)
{
    return std::clamp(from_unix_ms(state.last_value), distant_past, distant_future);
}

bool is_low(const Contents &slot, const std::optional<Need> &need)
{
    return need && ceiling_is_low(slot.newer.ceiling, need->now, need->tick_start,
                                  ceiling_slack(elapsed_since(slot.loaded_at)));
}

// Reads the page into the slot, when this server has not seen it before or a restore or a rewind
// has changed the ceiling.
void reload(Contents &slot, SequencePage &page, SequenceState state)
{
    // A ceiling that this server wrote does not become a floor, because the counters know which
    // ticks have really been issued.
    const bool is_ours = state == slot.seen;
    UnixTime ceiling = ceiling_in(state);
    UnixTime known = ceiling_in(slot.seen);

    const uint32 rewinds = ceilings->rewinds;
    if (slot.rewinds != rewinds) {
        const UnixTime limit = ceilings->rewind_limit;
        if (state.lsn <= ceilings->rewind_lsn)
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

// Brings the database's slot up to date with the page and with `need`, and returns a copy.
Reading update(Oid sequence, const std::optional<Need> &need)
{
    // The key leaves the sequence out, so that what is known outlasts DROP EXTENSION.
    const SlotKey key = slot_key(InvalidOid);
    Relation relation = lock_sequence(sequence);
    SequencePage page(relation);

    // Try shared locks first, because most callers only need to read what another backend has
    // written.
    Slot *slot = &ceilings->table.lock(key, slot_hint, LW_SHARED);
    SequenceState state = page.lock_to_read();
    const auto is_up_to_date = [&] {
        return state == slot->seen && slot->rewinds == ceilings->rewinds;
    };

    if (!is_up_to_date() || is_low(*slot, need)) {
        page.unlock();
        slot->header.unlock();
        slot = &ceilings->table.lock(key, slot_hint, LW_EXCLUSIVE);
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

Coverage coverage_of(const Reading &slot)
{
    Mark durable;
    if (known_durable(slot.newer.lsn))
        durable = slot.newer;
    else if (known_durable(slot.older.lsn))
        durable = slot.older;
    return {slot.floor,  slot.loaded_at, durable.ceiling, slot.newer.ceiling,
            durable.lsn, slot.rewinds,   slot.page};
}

} // namespace

Coverage read_database_ceiling(Oid sequence)
{
    return coverage_of(update(sequence, std::nullopt));
}

Coverage raise_database_ceiling(Oid sequence, UnixTime now, UnixTime tick_start)
{
    const Reading slot = update(sequence, Need{now, tick_start});
    Assert(tick_start <= slot.newer.ceiling);
    await_durable(tick_start <= slot.older.ceiling ? slot.older.lsn : slot.newer.lsn);
    return coverage_of(slot);
}

XLogRecPtr rewind_database_ceilings(Oid sequence, UnixTime limit)
{
    ceilings->rewind_limit = limit;
    ceilings->rewind_lsn = GetXLogInsertRecPtr();
    ++ceilings->rewinds;
    return update(sequence, std::nullopt).seen.lsn;
}

bool is_current(const Coverage &coverage)
{
    return coverage.rewinds == ceilings->rewinds && known_durable(coverage.durable_lsn);
}

} // namespace snowflake
