#include "snowflake/database_ceiling.h"

#include "core/iso_time.h"
#include "core/tick_counter.h"
#include "pg/clock.h"
#include "sequence/durability.h"
#include "sequence/slot_table.h"
#include "snowflake/server_ceiling.h"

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

// On a page that the generator has written, and not setval().
constexpr int64 our_mark = 1;

UnixTime ceiling_in(const SequenceState &state)
{
    return std::clamp(from_unix_ms(state.last_value), distant_past, distant_future);
}

bool is_low(const Contents &slot, const std::optional<Need> &need)
{
    return need && ceiling_is_low(slot.newer.ceiling, need->now, need->tick_start,
                                  ceiling_slack(elapsed_since(slot.loaded_at)));
}

// How far ahead a value that setval() has put on the page is believed. A dump's setval() cannot be
// told from that of a member of pg_write_all_data, whom no REVOKE stops.
UnixTime limit_of_trust(Relation relation, const std::optional<Need> &need)
{
    CatCList *members =
        SearchSysCacheList1(AUTHMEMROLEMEM, ObjectIdGetDatum(ROLE_PG_WRITE_ALL_DATA));
    const bool has_members = members->n_members > 0;
    ReleaseSysCacheList(members);
    if (!has_members && superuser_arg(relation->rd_rel->relowner))
        return distant_future;
    const UnixTime now = wall_time();
    return std::max({now, server_ceiling->report(now).floor, need ? need->tick_start : now}) +
           std::chrono::hours{1};
}

void report_distrust(int level, UnixTime ceiling)
{
    const auto time = format_iso_time(ceiling);
    ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            level == ERROR ? errmsg("%s was set to %s", ceiling_sequence_name, time.data())
                           : errmsg("%s was set to %s, and has been set back",
                                    ceiling_sequence_name, time.data()),
            errdetail("That is not believed, because an ordinary role owns the sequence, or is a "
                      "member of pg_write_all_data."),
            errhint("If a restored dump has IDs of that time, have a superuser run: SELECT "
                    "snowflake_advance(snowflake_max_id('%s'));%s",
                    time.data(),
                    level == ERROR ? " Otherwise use setval() to set the sequence to 0." : ""));
}

// Reads the page into the slot, when this server has not seen it before or a restore or a rewind
// has changed the ceiling. Returns the page's value if that was not believed.
std::optional<UnixTime> reload(Contents &slot, SequencePage &page, SequenceState state,
                               UnixTime trusted)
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

    // A database that is giving IDs is no target of a restore, and must not be stopped.
    std::optional<UnixTime> rejected;
    if (state.mark != our_mark && ceiling > std::max(trusted, known)) {
        if (slot.seen.file != state.file || known < wall_time() - std::chrono::minutes{1})
            report_distrust(ERROR, ceiling);
        rejected = std::exchange(ceiling, known);
    } else if (!is_ours) {
        slot.floor = std::max(slot.floor, ceiling);
    }

    // A restore can lower the page below IDs that have been issued. Put it back.
    ceiling = std::max(ceiling, known);
    slot.seen = ceiling == ceiling_in(state) ? state : page.write(to_unix_ms(ceiling));
    slot.loaded_at = uptime();
    slot.older = slot.newer = {};
    return rejected;
}

// Brings the database's slot up to date with the page and with `need`, and returns a copy.
Reading update(Oid sequence, const std::optional<Need> &need)
{
    // The key leaves the sequence out, so that what is known outlasts DROP EXTENSION.
    const SlotKey key = slot_key(InvalidOid);
    Relation relation = lock_sequence(sequence);
    SequencePage page(relation);
    page.set_mark(our_mark);
    std::optional<UnixTime> rejected;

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
        const UnixTime trusted = limit_of_trust(relation, need);
        slot = &ceilings->table.lock(key, slot_hint, LW_EXCLUSIVE);
        state = page.lock_to_write();

        if (!is_up_to_date())
            rejected = reload(*slot, page, state, trusted);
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
    if (rejected)
        report_distrust(WARNING, *rejected);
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
