#include "snowflake/server_ceiling.h"

#include <fcntl.h>

#include "core/atomics.h"
#include "core/iso_time.h"
#include "core/store.h"
#include "core/tick_counter.h"
#include "pg/clock.h"
#include "pg/files.h"
#include "sequence/takeover.h"
#include "snowflake/worker_id.h"

namespace snowflake
{

Shared<ServerCeiling> server_ceiling{"server ceiling"};

namespace
{

struct ServerRecord {
    Lineage lineage; // under which it was written
    UnixTime ceiling = distant_past;
    UnixTime failover_floor = distant_past;
    Millis failover_lead{0};    // how far ahead that floor was put; 0 once IDs are back to normal
    Oid raised_in = InvalidOid; // a database whose own ceiling has taken the server ahead
};

// The file is one line of text, padded to a fixed size and ended by a checksum. Like pg_control it
// is overwritten in place, and is small enough for a disk to write whole or not at all.
constexpr const char *server_record_file = "pg_snowflake.state";
constexpr int record_size = 256;
constexpr int fields_size = record_size - std::string_view{"checksum=4294967295 \n"}.size();

// The file has 0 for "never".
long long time_to_field(UnixTime time)
{
    return std::max<int64>(to_unix_ms(time), 0);
}

UnixTime time_from_field(int64 unix_ms)
{
    return unix_ms == 0 ? distant_past : from_unix_ms(unix_ms);
}

// The caller is not in recovery.
Lineage current_lineage()
{
    // Recovery gives the label this name once it has read it.
    FileBuffer buffer;
    const auto label = read_file(BACKUP_LABEL_OLD, buffer);
    return {current_timeline(), label ? checksum_of(*label) : 0};
}

// Returns a new cluster's record if there is no file, and nothing if the file is damaged.
std::optional<ServerRecord> read_server_record()
{
    FileBuffer buffer;
    const auto text = read_file(server_record_file, buffer);
    if (!text)
        return ServerRecord{};

    const auto number = [&text](std::string_view name) { return record_number(*text, name); };
    if (number("checksum") != checksum_of(text->substr(0, fields_size)))
        return std::nullopt;
    return ServerRecord{{static_cast<TimeLineID>(number("timeline").value_or(0)),
                         static_cast<uint32>(number("backup").value_or(0))},
                        time_from_field(number("ceiling").value_or(0)),
                        time_from_field(number("failover_floor").value_or(0)),
                        Millis{number("failover_lead").value_or(0)},
                        static_cast<Oid>(number("raised_in").value_or(0))};
}

// Returns once the record is on disk. The caller keeps other writers out.
void write_server_record(const ServerRecord &record)
{
    char fields[fields_size + 1];
    snprintf(fields, sizeof fields,
             "%s ceiling=%lld timeline=%u backup=%u failover_floor=%lld failover_lead=%lld "
             "raised_in=%u%*s",
             record_format.data(), time_to_field(record.ceiling), record.lineage.timeline,
             record.lineage.backup, time_to_field(record.failover_floor),
             static_cast<long long>(record.failover_lead.count()), record.raised_in, fields_size,
             "");
    char text[record_size + 1];
    snprintf(text, sizeof text, "%schecksum=%010u \n", fields, checksum_of(fields));

    write_and_close(open_file(server_record_file, O_WRONLY | O_CREAT), server_record_file,
                    {text, record_size});
}

struct Start {
    ServerRecord record;
    const char *takeover; // why the server must reckon with IDs that it has no record of, if so
};

// What the server would go on from, if its first ID since the start were drawn now.
Start plan_start(const SnowflakeSettings &settings, UnixTime now)
{
    const Lineage lineage = current_lineage();
    const std::optional<ServerRecord> found = read_server_record();
    Start start{found.value_or(ServerRecord{}), nullptr};
    ServerRecord &record = start.record;

    // A backup_label.old that has been deleted since the last start is no sign of a takeover.
    const bool is_from_backup = lineage.backup != 0 && lineage.backup != record.lineage.backup;
    const bool has_new_timeline = lineage.timeline != record.lineage.timeline;
    if (is_from_backup)
        start.takeover = "The server was started from a base backup.";
    else if (!found)
        start.takeover = psprintf("File \"%s\" is damaged.", server_record_file);
    else if (has_new_timeline)
        start.takeover = "The server is on a new timeline.";

    // Recovery has gone on past the base backup, so the file may have missed a snowflake_rewind()
    // on the old server. Ignore the file.
    if (is_from_backup && has_new_timeline)
        record = {};

    record.lineage = lineage;
    if (start.takeover != nullptr) {
        record.failover_lead = ordinary_lead(settings.max_drift()) + max_clock_skew();
        record.failover_floor = std::max(record.failover_floor, now + record.failover_lead);
    }
    return start;
}

} // namespace

void ServerCeiling::load()
{
    const SnowflakeSettings &settings = snowflake_settings();
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    if (is_loaded_) {
        LWLockRelease(&lock_);
        return;
    }

    // The file need not be written here. Every tick to come is above the ceiling, so cover() writes
    // the file before any ID is issued.
    const auto [record, takeover] = plan_start(settings, wall_time());
    lineage_ = record.lineage;
    loaded_at_ = uptime();
    floor_ = ceiling_ = record.ceiling;
    failover_floor_ = record.failover_floor;
    failover_lead_ = record.failover_lead;
    raised_in_ = record.raised_in;
    is_loaded_ = true;
    LWLockRelease(&lock_);

    if (takeover != nullptr)
        ereport(LOG,
                errmsg("Snowflake IDs without a leased worker id go on after %s",
                       format_iso_time(record.failover_floor).data()),
                errdetail("%s", takeover), errhidestmt(true));
}

bool ServerCeiling::is_low(UnixTime now, UnixTime tick_start) const
{
    // Slack matters only to a tick that is ahead, and working it out reads a clock.
    const Millis slack = tick_start > now ? ceiling_slack(elapsed_since(loaded_at_)) : Millis{0};
    return ceiling_is_low(ceiling_, now, tick_start, slack);
}

bool ServerCeiling::cover(UnixTime now, UnixTime tick_start)
{
    const bool is_needed = tick_start > bounds().ceiling;
    if (is_needed)
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
    else if (!is_low(now, tick_start) || !LWLockConditionalAcquire(&lock_, LW_EXCLUSIVE))
        return false;

    if (is_low(now, tick_start)) {
        const Millis running = elapsed_since(loaded_at_);
        const UnixTime ceiling =
            std::max(ceiling_.load(), ceiling_target(now, tick_start, ceiling_slack(running)));
        if (ceiling <= now + ceiling_lead) {
            // The monotonic clock says when the failover's lead has passed, since the wall clock
            // may have jumped ahead.
            if (running >= failover_lead_.load())
                failover_lead_ = Millis{0};
            if (raised_to_.load() <= now)
                raised_in_ = InvalidOid;
        }
        save(ceiling);
    }
    LWLockRelease(&lock_);
    return true;
}

void ServerCeiling::rewind(UnixTime limit)
{
    Assert(is_loaded_);
    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    for (std::atomic<UnixTime> *time : {&ceiling_, &floor_, &failover_floor_})
        lower_to(*time, limit);
    raised_in_ = InvalidOid;
    raised_to_ = distant_past;
    save(ceiling_);
    LWLockRelease(&lock_);
}

void ServerCeiling::save(UnixTime ceiling)
{
    Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
    write_server_record({lineage_, ceiling, failover_floor_, failover_lead_, raised_in_});
    if (!has_synced_directory_)
        fsync_fname(".", true);
    has_synced_directory_ = true;
    ceiling_ = ceiling;
}

void ServerCeiling::compare_with_database(UnixTime database_floor)
{
    // The two kinds of ceiling are raised at different moments, and so differ a little.
    if (database_floor > ceiling_.load() + ceiling_lead) {
        raise_to(raised_to_, database_floor);
        raised_in_ = MyDatabaseId;
    }
}

ServerCeiling::Report ServerCeiling::report(UnixTime now)
{
    const SnowflakeSettings &settings = snowflake_settings();
    LWLockAcquire(&lock_, LW_SHARED);
    const ServerRecord record =
        is_loaded_ ? ServerRecord{lineage_, ceiling_, failover_floor_, failover_lead_, raised_in_}
                   : plan_start(settings, now).record;
    const UnixTime floor = is_loaded_ ? floor_.load() : record.ceiling;
    LWLockRelease(&lock_);

    const bool is_ahead = std::max(record.ceiling, raised_to_.load()) > now + ceiling_lead;
    return {floor, record.failover_lead > Millis{0}, is_ahead ? record.raised_in : InvalidOid};
}

} // namespace snowflake
