#include "snowflake/database_ceiling.h"

#include "core/iso_time.h"
#include "core/tick_counter.h"
#include "pg/catalog.h"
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
    std::optional<FoundCeiling> found; // until the server's ceiling has allowed for it
};

struct Slot : Contents {
    SlotHeader header;

    void forget() { static_cast<Contents &>(*this) = {}; }
};

struct Need {
    UnixTime now;
    UnixTime tick_start;
    uint32 rewinds;
    bool is_floor = false; // another server has used the ticks up to that one
};

struct Reading : Contents {
    PageWatch page;
};

Shared<SlotTable<Slot, 512>> ceilings{"database ceilings"};
int slot_hint;

// The sequence's value is Unix milliseconds, shifted left over some check bits, which a script that
// adds to every sequence breaks. A value below 2^60 is plain Unix milliseconds, as earlier releases
// wrote them.
constexpr int check_bits = 20;
constexpr int64 least_checked_value = int64{1} << 60;

int64 checked_value(UnixTime ceiling)
{
    const int64 unix_ms = to_unix_ms(ceiling);
    if (unix_ms < least_checked_value >> check_bits || unix_ms > INT64_MAX >> check_bits)
        return unix_ms;
    return unix_ms << check_bits | murmurhash32(static_cast<uint32>(unix_ms)) >> (32 - check_bits);
}

UnixTime ceiling_in(const SequenceState &state)
{
    return ceiling_of_value(state.last_value);
}

bool fails_check(const SequenceState &state)
{
    return state.last_value >= least_checked_value &&
           state.last_value != checked_value(ceiling_in(state));
}

// The SQL of earlier releases reads the sequence as plain milliseconds.
bool catalog_knows_check_bits()
{
    return OidIsValid(
        find_function(get_namespace_oid("snowflake_internal", true), "time_of_ceiling", {INT8OID}));
}

// None if setval() wrote the page. Release 1.1's mark is always 1.
std::optional<UnixTime> written_at(const SequenceState &state)
{
    if (state.mark == 0)
        return std::nullopt;
    return state.mark > 1 ? from_unix_ms(state.mark) : ceiling_in(state) - ceiling_lead;
}

// What must be looked up before the slot and the page are locked.
struct Context {
    ServerCeiling::Report server;
    UnixTime trusted;
    bool has_check_bits;
};

SequenceState write_ceiling(SequencePage &page, UnixTime ceiling, UnixTime now,
                            const Context &context)
{
    page.set_mark(std::max<int64>(to_unix_ms(now), 1));
    return page.write(context.has_check_bits ? checked_value(ceiling) : to_unix_ms(ceiling));
}

bool is_low(const Contents &slot, const std::optional<Need> &need)
{
    return need && need->rewinds == slot.rewinds &&
           ((need->is_floor && slot.floor < need->tick_start) ||
            ceiling_is_low(slot.newer.ceiling, need->now, need->tick_start,
                           ceiling_slack(elapsed_since(slot.loaded_at))));
}

// How far ahead a value that setval() has put on the page is believed. A dump's setval() cannot be
// told from that of a member of pg_write_all_data, whom no REVOKE stops, and who can work out the
// check bits.
UnixTime limit_of_trust(Relation relation, UnixTime reached)
{
    CatCList *members =
        SearchSysCacheList1(AUTHMEMROLEMEM, ObjectIdGetDatum(ROLE_PG_WRITE_ALL_DATA));
    const bool has_members = members->n_members > 0;
    ReleaseSysCacheList(members);
    if (!has_members && superuser_arg(relation->rd_rel->relowner))
        return distant_future;
    return std::max(wall_time(), reached) + std::chrono::hours{1};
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
                               const Context &context)
{
    const ServerCeiling::Report &server = context.server;
    const auto rewound = [&server](UnixTime time) {
        return server.used.holds(time, server.floor) ? server.used.rewound_to() : time;
    };
    const UnixTime now = wall_time();
    const UnixTime known = rewound(ceiling_in(slot.seen));
    UnixTime ceiling = rewound(ceiling_in(state));
    slot.floor = rewound(slot.floor);
    slot.rewinds = server.rewinds;

    std::optional<UnixTime> rejected;
    if (fails_check(state)) {
        // If the value that it replaced is not known, that was hardly above the server's ceiling.
        ceiling = slot.seen.file == state.file
                      ? known
                      : std::min(ceiling, std::max(server.ceiling, from_unix_ms(0)));
    } else if (state.mark == 0 && ceiling > std::max(context.trusted, known)) {
        // A database that is giving IDs is no target of a restore, and must not be stopped.
        if (slot.seen.file != state.file || known < now - std::chrono::minutes{1})
            report_distrust(ERROR, ceiling);
        rejected = std::exchange(ceiling, known);
    } else if (!(state == slot.seen)) {
        // A ceiling that this server wrote does not become a floor, because the counters know which
        // ticks have really been issued.
        slot.floor = std::max(slot.floor, ceiling);
        slot.found = {ceiling,
                      ceiling == ceiling_in(state) ? written_at(state) : ceiling - ceiling_lead,
                      state.lsn};
    }

    // A restore can lower the page below IDs that have been issued. Put it back.
    ceiling = std::max(ceiling, known);
    const bool is_right = ceiling == ceiling_in(state) && !fails_check(state);
    slot.seen = is_right ? state : write_ceiling(page, ceiling, now, context);
    slot.loaded_at = uptime();
    slot.older = slot.newer = {};
    return rejected;
}

// Every reader does this until one has finished, so that none draws before it is done.
void pass_on(SlotKey key, const FoundCeiling &found)
{
    server_ceiling->allow_for(found);
    Slot &slot = ceilings->lock(key, slot_hint, LW_EXCLUSIVE);
    if (slot.found && slot.found->lsn == found.lsn)
        slot.found.reset();
    slot.header.unlock();
}

// Brings the database's slot up to date with the page and with `need`, and returns a copy.
Reading update(Oid sequence, const std::optional<Need> &need)
{
    // The key leaves the sequence out, so that what is known outlasts DROP EXTENSION.
    const SlotKey key = slot_key(InvalidOid);
    Relation relation = lock_sequence(sequence);
    SequencePage page(relation);
    std::optional<UnixTime> rejected;

    // Try shared locks first, because most callers only need to read what another backend has
    // written.
    uint32 rewinds = server_ceiling->rewinds();
    Slot *slot = &ceilings->lock(key, slot_hint, LW_SHARED);
    SequenceState state = page.lock_to_read();
    const auto is_up_to_date = [&] { return state == slot->seen && slot->rewinds >= rewinds; };

    if (!is_up_to_date() || is_low(*slot, need)) {
        page.unlock();
        slot->header.unlock();
        const ServerCeiling::Report server = server_ceiling->report();
        const UnixTime reached = std::max(server.floor, need ? need->tick_start : distant_past);
        const Context context{server, limit_of_trust(relation, reached),
                              catalog_knows_check_bits()};
        rewinds = server.rewinds;
        slot = &ceilings->lock(key, slot_hint, LW_EXCLUSIVE);
        state = page.lock_to_write();

        if (!is_up_to_date())
            rejected = reload(*slot, page, state, context);
        if (need && is_low(*slot, need)) {
            if (need->is_floor && slot->floor < need->tick_start) {
                slot->floor = need->tick_start;
                slot->loaded_at = uptime();
            }
            const Millis slack = ceiling_slack(elapsed_since(slot->loaded_at));
            const UnixTime ceiling = std::max(ceiling_in(slot->seen),
                                              ceiling_target(need->now, need->tick_start, slack));
            slot->seen = write_ceiling(page, ceiling, need->now, context);
            slot->older = slot->newer;
            slot->newer = {ceiling, slot->seen.lsn};
        }
    }

    Assert(slot->older.ceiling <= slot->newer.ceiling && slot->older.lsn <= slot->newer.lsn);
    const Reading reading{*slot, page.watch()};
    page.release();
    slot->header.unlock();
    relation_close(relation, NoLock);
    if (reading.found)
        pass_on(key, *reading.found);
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

Oid ceiling_sequence()
{
    return extension_relation(install_schema(), ceiling_sequence_name);
}

UnixTime ceiling_of_value(int64 value)
{
    return std::max(from_unix_ms(value >= least_checked_value ? value >> check_bits : value),
                    distant_past);
}

Coverage read_database_ceiling(Oid sequence)
{
    return coverage_of(update(sequence, std::nullopt));
}

UnixTime stored_database_ceiling(Oid sequence)
{
    Relation relation = relation_open(sequence, AccessShareLock);
    const SequenceState state = read_sequence(relation);
    relation_close(relation, AccessShareLock);
    return ceiling_in(state);
}

Coverage raise_database_ceiling(Oid sequence, UnixTime now, UnixTime tick_start, uint32 rewinds)
{
    const Reading slot = update(sequence, Need{now, tick_start, rewinds});
    Assert(tick_start <= slot.newer.ceiling || slot.rewinds != rewinds);
    await_durable(tick_start <= slot.older.ceiling ? slot.older.lsn : slot.newer.lsn);
    return coverage_of(slot);
}

// The page is written even if the ceiling is high enough, since that is how other backends notice.
void raise_database_floor(Oid sequence, UnixTime floor)
{
    for (bool is_done = false; !is_done;) {
        const uint32 rewinds = server_ceiling->rewinds();
        const Need need{wall_time(), server_ceiling->advance(floor), rewinds, true};
        await_durable(update(sequence, need).newer.lsn);
        is_done = rewinds == server_ceiling->rewinds();
    }
}

bool is_current(const Coverage &coverage)
{
    return coverage.rewinds == server_ceiling->rewinds() && known_durable(coverage.durable_lsn);
}

} // namespace snowflake
