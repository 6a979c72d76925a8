#include "sequence/takeover.h"

#include <climits>
#include <fcntl.h>
#include <unistd.h>

#include "core/store.h"
#include "pg/clock.h"
#include "pg/files.h"
#include "pg/function.h"
#include "pg/settings.h"
#include "pg/shared_memory.h"
#include "pg/wait.h"

namespace snowflake
{
namespace
{

constexpr const char *record_file = "pg_snowflake.takeover";
constexpr const char *new_record_file = "pg_snowflake.takeover.tmp";
constexpr const char *upgrade_mark_file = "pg_snowflake.upgraded";
constexpr const char *handled_folder = "pg_snowflake.handled";

int max_clock_skew_ms = 1000;

// What a data directory keeps through a restart, and loses in a takeover.
struct Lineage {
    TimeLineID timeline = 1;
    uint32 backup = 0; // the checksum of the last backup_label that it started from; 0 for none
    uint32 files = 0;  // see identify_files()
};

struct TakeoverRecord {
    Lineage lineage;
    UnixTime written_at = distant_past; // by a primary, whose history we have up to that time
    Takeover last;
    bool is_promotion = false; // whether the last takeover began the timeline

    // Of the takeovers before the last: where the latest was, and what all have missed.
    XLogRecPtr earlier_lsn = InvalidXLogRecPtr;
    Millis earlier_missed{0};
};

struct State {
    explicit State(int tranche) { LWLockInitialize(&lock, tranche); }

    LWLock lock{};                      // held while any of our files is written
    std::atomic<bool> is_loaded{false}; // sequentially consistent; `record` is constant after it
    TakeoverRecord record;
};

Shared<State> state{"takeover"};

// The record's text, which has 0 for "never".

const char *format_record(const TakeoverRecord &record)
{
    const auto time = [](UnixTime value) { return std::max<long long>(to_unix_ms(value), 0); };
    const auto number = [](auto value) { return static_cast<long long>(value); };
    const Takeover &last = record.last;
    return psprintf("%s timeline=%u backup=%u files=%u written_at=%lld id=%lld at=%lld "
                    "last_commit=%lld missed=%lld lsn=%lld xid=%lld promotion=%d earlier_lsn=%lld "
                    "earlier_missed=%lld \n",
                    record_format.data(), record.lineage.timeline, record.lineage.backup,
                    record.lineage.files, time(record.written_at), number(last.id), time(last.at),
                    time(last.last_commit), number(last.missed.count()), number(last.lsn),
                    number(last.xid.value), record.is_promotion ? 1 : 0, number(record.earlier_lsn),
                    number(record.earlier_missed.count()));
}

// A damaged record gets a lineage that no data directory has.
TakeoverRecord parse_record(std::string_view text)
{
    bool is_whole = true;
    const auto number = [&](std::string_view name) {
        const auto value = record_number(text, name);
        is_whole &= value.has_value();
        return value.value_or(0);
    };
    const auto time = [&](std::string_view name) {
        const int64 unix_ms = number(name);
        return unix_ms == 0 ? distant_past : std::min(from_unix_ms(unix_ms), distant_future);
    };
    const auto word = [&](std::string_view name) { return static_cast<uint32>(number(name)); };
    const auto lsn = [&](std::string_view name) { return static_cast<uint64>(number(name)); };

    const TakeoverRecord record{{word("timeline"), word("backup"), word("files")},
                                time("written_at"),
                                {number("id"), time("at"), time("last_commit"),
                                 Millis{number("missed")}, lsn("lsn"),
                                 FullTransactionId{lsn("xid")}},
                                number("promotion") != 0,
                                lsn("earlier_lsn"),
                                Millis{number("earlier_missed")}};
    return is_whole ? record : TakeoverRecord{};
}

// What the file system knows.

// No copy can keep a file's inode and time of birth, and no chown changes them. The record is made
// anew after each start, so a backup that is written over it in place names a file that is gone. A
// tool that passes over the record, because it is unchanged, still replaces pg_control.
uint32 identify_files(const char *record)
{
    const FileFacts ours = facts_of(record);
    const FileFacts control = facts_of(XLOG_CONTROL_FILE);
    const std::array<uint64, 5> words{GetSystemIdentifier(), ours.inode, control.inode,
                                      static_cast<uint64>(to_unix_ms(ours.born)),
                                      static_cast<uint64>(to_unix_ms(control.born))};
    return checksum_of({reinterpret_cast<const char *>(words.data()), sizeof words});
}

// The latest of the events that have changed the lineage.
struct Event {
    enum { none, copy, backup, promotion, upgrade } kind = none;
    UnixTime file_time = distant_past;
    const char *cause = nullptr;
};

Event latest_event(const std::optional<TakeoverRecord> &found, const Lineage &lineage)
{
    Event latest;
    const auto note = [&latest](const Event &event) {
        if (event.file_time >= latest.file_time)
            latest = event;
    };
    const Lineage known = found ? found->lineage : Lineage{};

    if (const FileFacts file = facts_of(record_file); found && lineage.files != known.files)
        note({Event::copy, file.born != distant_past ? file.born : file.changed,
              "The data directory is a copy."});
    // A backup_label.old that has been deleted is no sign of a takeover.
    if (lineage.backup != 0 && lineage.backup != known.backup)
        note({Event::backup, facts_of(BACKUP_LABEL_OLD).changed,
              "The server was started from a base backup."});
    if (lineage.timeline != known.timeline) {
        char history[MAXPGPATH];
        TLHistoryFilePath(history, lineage.timeline);
        note({Event::promotion, facts_of(history).modified, "The server is on a new timeline."});
    }
    if (const FileFacts mark = facts_of(upgrade_mark_file); mark.inode != 0)
        note({latest.kind == Event::none ? Event::upgrade : Event::copy, mark.modified,
              "pg_upgrade has run on the data directory."});
    return latest;
}

// What PostgreSQL knows of the old server.

// A primary's backup has its history up to this time. The label gives it in that server's
// log_timezone, and no zone is more than 14 hours ahead of UTC.
UnixTime start_of_backup(std::string_view label)
{
    constexpr std::string_view prefix = "BACKUP FROM: primary\nSTART TIME: ";
    const size_t at = label.find(prefix);
    if (at == std::string_view::npos)
        return distant_past;
    std::string_view rest = label.substr(at + prefix.size());
    const std::string_view line = take_until(rest, "\n");

    tm fields{};
    const char *zone = strptime(pnstrdup(line.data(), line.size()), "%Y-%m-%d %H:%M:%S ", &fields);
    if (zone == nullptr)
        return distant_past;
    const bool is_utc = strcmp(zone, "UTC") == 0 || strcmp(zone, "GMT") == 0;
    return from_unix_ms(timegm(&fields) * 1000) - std::chrono::hours{is_utc ? 0 : 14};
}

// Rounded down to a second.
UnixTime last_checkpoint()
{
    bool is_whole = false;
    LWLockAcquire(ControlFileLock, LW_SHARED);
    const ControlFileData *control = get_controlfile(DataDir, &is_whole);
    LWLockRelease(ControlFileLock);
    return is_whole ? from_unix_ms(control->checkPointCopy.time * 1000) : distant_past;
}

// `history` is a time up to which we surely have the old server's history, if one is known.
Takeover describe(const Event &event, UnixTime history, std::string_view label)
{
    // The new record has just been created, and so shows the file system's clock.
    const UnixTime now = wall_time();
    const UnixTime happened = now - std::max(facts_of(new_record_file).modified -
                                                 std::max(event.file_time, from_unix_ms(0)),
                                             Millis{0});
    const bool is_in_this_run = event.file_time >= facts_of("postmaster.opts").modified;

    Takeover takeover;
    if (!pg_strong_random(&takeover.id, sizeof takeover.id))
        elog(ERROR, "could not generate a random number");
    takeover.id = (takeover.id & INT64_MAX) | 1;

    // A copy may have lain unused for long after it was made.
    takeover.at = is_in_this_run || event.kind == Event::copy || event.kind == Event::upgrade
                      ? std::min(std::max(happened, to_unix_time(PgStartTime)), now)
                      : happened;
    if (const TimestampTz commit = GetLatestXTime(); commit != 0)
        takeover.last_commit = to_unix_time(commit);

    // What this server has done since the event says nothing of the old one. Without a record, an
    // event of an earlier run may be years old, and the backup years older.
    if (is_in_this_run || takeover.last_commit <= happened)
        history = std::max(history, takeover.last_commit);
    if (const UnixTime checkpoint = last_checkpoint();
        event.kind == Event::copy && checkpoint + std::chrono::seconds{1} <= happened)
        history = std::max(history, checkpoint);
    // pg_upgrade marks the old data directory too, even with --check. That lacks nothing earlier.
    if (event.kind == Event::upgrade && history != distant_past)
        history = std::max(history, happened);
    if (is_in_this_run || history != distant_past)
        history = std::max(history, start_of_backup(label));
    if (history != distant_past)
        takeover.missed = std::max(takeover.at - history, Millis{0});

    const XLogRecPtr replayed = GetXLogReplayRecPtr(nullptr);
    takeover.lsn =
        is_in_this_run && replayed != InvalidXLogRecPtr ? replayed : GetXLogInsertRecPtr();
    takeover.xid = GetTopFullTransactionIdIfAny();
    if (!FullTransactionIdIsValid(takeover.xid))
        takeover.xid = ReadNextFullTransactionId();
    return takeover;
}

// Compares the data directory with its record, and replaces the record. If anything fails, the old
// record stays, and the next attempt finds the same takeover.
Event renew_record(TakeoverRecord &record)
{
    FileBuffer record_buffer, label_buffer;
    const auto text = read_file(record_file, record_buffer);
    const auto found = text ? std::optional{parse_record(*text)} : std::nullopt;

    // Recovery gives the label this name once it has read it.
    const auto label = read_file(BACKUP_LABEL_OLD, label_buffer);
    const Lineage lineage{current_timeline(), label ? checksum_of(*label) : 0,
                          identify_files(record_file)};
    const Event event = latest_event(found, lineage);

    unlink(new_record_file);
    const int file = open_file(new_record_file, O_WRONLY | O_CREAT | O_EXCL);
    record = found.value_or(TakeoverRecord{});
    if (event.kind != Event::none) {
        record.earlier_lsn = record.last.lsn;
        record.earlier_missed += record.last.missed;
        record.is_promotion = event.kind == Event::promotion;
        record.last = describe(event, record.written_at, label.value_or(""));
    }
    record.lineage = {lineage.timeline, lineage.backup, identify_files(new_record_file)};
    record.written_at = wall_time();
    write_and_close(file, new_record_file, format_record(record));

    if (MakePGDirectory(handled_folder) != 0 && errno != EEXIST)
        report_file_error("create", handled_folder);
    durable_rename(new_record_file, record_file, ERROR);
    if (event.kind != Event::none) {
        unlink(upgrade_mark_file);
        rmtree(handled_folder, false); // only to save space, since each entry names its takeover
    }
    return event;
}

const TakeoverRecord &current_record()
{
    if (likely(state->is_loaded))
        return state->record;

    Assert(!RecoveryInProgress());
    LWLockAcquire(&state->lock, LW_EXCLUSIVE);
    const Event event = state->is_loaded ? Event{} : renew_record(state->record);
    state->is_loaded = true;
    LWLockRelease(&state->lock);

    if (event.kind != Event::none)
        ereport(LOG, errmsg("pg_snowflake has noticed a takeover"),
                errdetail("%s It may lack the last %.0f s of the old server's history.",
                          event.cause,
                          std::chrono::duration<double>{state->record.last.missed}.count()),
                errhidestmt(true));
    return state->record;
}

// These 16 bytes are stored. The list is spread over 256 files, so that a search stays short.
struct Handled {
    int64 takeover;
    Oid database;
    Oid object;

    const char *file() const
    {
        return psprintf("%s/%02X", handled_folder, murmurhash32(object) & 255);
    }
    std::string_view bytes() const { return {reinterpret_cast<const char *>(this), sizeof *this}; }
};

} // namespace

const Takeover &last_takeover()
{
    return current_record().last;
}

// The timeline's history knows of promotions that no record of ours has seen.
Backlog backlog_since(XLogRecPtr lsn)
{
    const TakeoverRecord &record = current_record();
    int promotions = 0;
    foreach_ptr(const TimeLineHistoryEntry, entry, readTimeLineHistory(record.lineage.timeline))
        promotions += entry->end != InvalidXLogRecPtr && lsn <= entry->end ? 1 : 0;

    const int takeovers = promotions + (record.is_promotion ? 0 : 1);
    if (record.earlier_lsn != InvalidXLogRecPtr && lsn <= record.earlier_lsn)
        return {std::max(takeovers, 2), promotions, record.last.missed + record.earlier_missed};
    return {std::max(takeovers, 1), promotions, record.last.missed};
}

// The row of a system column is written when its relation is created, and hardly ever again.
bool is_created_since_takeover(Oid relid)
{
    const FullTransactionId takeover = last_takeover().xid;
    HeapTuple row = SearchSysCacheCopyAttNum(relid, TableOidAttributeNumber);
    if (row == nullptr)
        return false;

    // An id that is not frozen is less than 2^31 behind the next one.
    const TransactionId creator = HeapTupleHeaderGetXmin(row->t_data);
    const FullTransactionId next = ReadNextFullTransactionId();
    return TransactionIdIsNormal(creator) &&
           XidFromFullTransactionId(next) - creator <= next.value - takeover.value;
}

bool is_handled(Oid database, Oid object)
{
    const Handled wanted{last_takeover().id, database, object};
    const char *name = wanted.file();
    const int file = open_file(name, O_RDONLY);
    if (file < 0)
        return false;

    std::array<Handled, 512> entries;
    bool is_found = false;
    for (ssize_t size = 0; !is_found && (size = read(file, &entries, sizeof entries)) != 0;) {
        if (size < 0)
            report_file_error("read", name);
        is_found =
            std::any_of(entries.begin(), entries.begin() + size / sizeof(Handled),
                        [&](const Handled &entry) { return entry.bytes() == wanted.bytes(); });
    }
    CloseTransientFile(file);
    return is_found;
}

void set_handled(Oid database, Oid object)
{
    const Handled entry{last_takeover().id, database, object};
    const char *name = entry.file();

    LWLockAcquire(&state->lock, LW_EXCLUSIVE);
    const int file = open_file(name, O_WRONLY | O_CREAT);
    const off_t size = lseek(file, 0, SEEK_END);
    // This overwrites an entry that a full disk has cut short.
    write_and_close(file, name, entry.bytes(), size - size % static_cast<off_t>(sizeof entry));
    if (size == 0)
        fsync_fname(handled_folder, true);
    LWLockRelease(&state->lock);
}

Millis max_clock_skew()
{
    return Millis{max_clock_skew_ms};
}

// A generator looks for a takeover by itself before it draws. But the sooner one is noticed, the
// more is still known of it, so these look as well: a worker, if the library is preloaded, and the
// statements that can create a sequence.

void watch_for_takeovers()
{
    define_integer_setting("pg_snowflake.max_clock_skew",
                           "How far the clock of a server that this one replaces may be ahead.",
                           max_clock_skew_ms, 0, INT_MAX, GUC_UNIT_MS);

    // pg_upgrade brings neither the record nor any other trace of the old data directory.
    if (IsBinaryUpgrade) {
        CloseTransientFile(open_file(upgrade_mark_file, O_WRONLY | O_CREAT));
    } else if (process_shared_preload_libraries_in_progress) {
        BackgroundWorker worker = describe_worker("pg_snowflake takeover",
                                                  "pg_snowflake_takeover_main", BGW_NEVER_RESTART);
        worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
        RegisterBackgroundWorker(&worker);
    }
}

extern "C" PGDLLEXPORT void pg_snowflake_takeover_main(Datum /*argument*/)
{
    start_worker();
    last_takeover();
}

SQL_FUNCTION(look_for_takeover)
{
    triggering_statement(fcinfo);
    if (!IsBinaryUpgrade && may_attach_shared_memory())
        last_takeover();
    PG_RETURN_VOID();
}

} // namespace snowflake
