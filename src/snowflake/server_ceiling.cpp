#include "snowflake/server_ceiling.h"

#include "core/atomics.h"
#include "core/ceiling_policy.h"
#include "core/iso_time.h"
#include "pg/system_clock.h"
#include "snowflake/settings.h"

extern "C" {
#include "storage/fd.h"
}

namespace snowflake
{

Shared<ServerCeiling> server_ceiling;

namespace
{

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
        record.failover_lead =
            ordinary_lead(settings.max_drift()) + Millis{settings.max_clock_skew_ms};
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
