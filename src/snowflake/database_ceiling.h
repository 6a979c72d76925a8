// Each database's durable ceiling: no ID there has a tick that starts after it.
//
// The ceiling is the value of the sequence snowflake_ceiling, in Unix milliseconds. Shared memory
// adds what the page cannot say: which value this server found there, which is the floor, and which
// WAL record wrote each later value.
#pragma once

#include "core/clock.h"
#include "pg/shared_memory.h"
#include "sequence/durability.h"
#include "sequence/page.h"
#include "sequence/slot_table.h"

namespace snowflake
{

// The ticks that one caller may use: those that start in (floor, durable].
struct Coverage {
    UnixTime floor;
    Uptime floor_since;
    UnixTime durable;
    UnixTime reserved; // the ceiling itself, which may not be durable yet

    // What tells a later statement that all this is still true.
    XLogRecPtr durable_lsn;
    uint32 rewinds;
    PageWatch page;

    static Coverage unbounded()
    {
        return {distant_past, {}, distant_future, distant_future, 0, 0, {}};
    }
};

class DatabaseCeilings
{
public:
    explicit DatabaseCeilings(int tranche) : table_(tranche) {}

    // Reads the ceiling, and notices any change that someone else has made to the sequence. This
    // does not raise a low ceiling, and does not wait for a flush.
    Coverage read(Oid sequence);

    // Whether a caller who has found the sequence as it was can go on with what it has read before.
    bool is_current(const Coverage &coverage) const
    {
        return coverage.rewinds == rewinds_ && known_durable(coverage.durable_lsn);
    }

    // Raises the ceiling if it is low, and waits until `tick_start` is durably covered.
    Coverage cover(Oid sequence, UnixTime now, UnixTime tick_start);

    // Lowers this database's ceiling to `limit` now, and each other database's when it is next
    // used. Returns the LSN that makes this database's change durable.
    XLogRecPtr rewind(Oid sequence, UnixTime limit);

private:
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

    Reading update(Oid sequence, const std::optional<Need> &need);
    void reload(Contents &slot, SequencePage &page, SequenceState state);
    static bool is_low(const Contents &slot, const std::optional<Need> &need);
    static Coverage coverage(const Reading &slot);

    SlotTable<Slot, 512> table_;

    // The last rewind. `rewinds_` is raised after the other two are set, and read before them.
    std::atomic<UnixTime> rewind_limit_{};
    std::atomic<XLogRecPtr> rewind_lsn_{InvalidXLogRecPtr};
    std::atomic<uint32> rewinds_{0};
};

constexpr const char *ceiling_sequence_name = "snowflake_ceiling";

// The OID of that sequence, given the schema that the extension was installed in.
Oid ceiling_sequence_in(Oid schema);

extern Shared<DatabaseCeilings> database_ceilings;

} // namespace snowflake
