#include "stores/adapters/postgresql_history.h"

#include "stores/adapters/link.h"

namespace snowflake
{
namespace
{

// In the order of select_history().
enum Column {
    // The server. Times are in Unix microseconds.
    system_column,
    table_column,
    started_column,
    statistics_column, // when they were last reset, as every recovery from a crash or a backup does
    wal_file_column,
    clock_column,
    label_column, // the time of backup_label.old, or 0 if there is none; null if that is not known

    // The recovery at this start. Nothing is known of those at earlier starts.
    recovered_column,
    at_switch_column, // it ended with a WAL segment
    target_column,
    standby_column,  // it asked a primary for WAL
    streamed_column, // and its last WAL came that way
    last_commit_column,
};

constexpr size_t timeline_digits = 8; // at the start of a WAL file's name

std::string microseconds(const std::string &time)
{
    return "(extract(epoch FROM " + time + ") * 1000000)::bigint";
}

int64_t number(std::string_view text)
{
    return parse_integer(text, 0, INT64_MAX).value_or(0);
}

long long timeline_of(std::string_view wal_file)
{
    return std::strtoll(std::string(wal_file.substr(0, timeline_digits)).c_str(), nullptr, 16);
}

} // namespace

std::string select_history(bool with_label)
{
    const std::string label =
        "coalesce(" + microseconds("(pg_stat_file('backup_label.old', true)).modification") +
        ", 0)";
    return "SELECT (pg_control_system()).system_identifier,"
           " 'public.pg_snowflake_record'::regclass::oid, " +
           microseconds("pg_postmaster_start_time()") + ", " +
           microseconds("(pg_stat_get_archiver()).stats_reset") +
           ", pg_walfile_name(pg_current_wal_insert_lsn()), " + microseconds("clock_timestamp()") +
           ", " + (with_label ? label : "NULL") +
           ", replayed IS NOT NULL,"
           " (replayed - '0/0') % pg_size_bytes(current_setting('wal_segment_size')) = 0,"
           " concat(current_setting('recovery_target'), current_setting('recovery_target_lsn'),"
           " current_setting('recovery_target_name'), current_setting('recovery_target_time'),"
           " current_setting('recovery_target_xid')) <> '',"
           " received IS NOT NULL, received >= replayed, " +
           microseconds("pg_last_xact_replay_timestamp()") +
           " FROM pg_last_wal_replay_lsn() replayed, pg_last_wal_receive_lsn() received";
}

History::History(const Rows &records, const Rows &row, bool is_synchronous, bool is_being_backed_up)
    : row_(row), described_(find_row(records, history_key)),
      restored_(find_row(records, restored_key))
{
    // A login that cannot see the label keeps what another has seen, while that is sure to hold.
    std::string label = row.text(label_column);
    if (label.empty() && before("statistics") == row.text(statistics_column))
        label = before("label");

    now_ = make_record("system=" + row.text(system_column) + " table=" + row.text(table_column) +
                       " started=" + row.text(started_column) + " statistics=" +
                       row.text(statistics_column) + " wal=" + row.text(wal_file_column) +
                       " label=" + label + " synchronous=" + (is_synchronous ? "1" : "0") +
                       " backup=" + (is_being_backed_up ? "1" : "0") + " at=");
    finding_ = judge();
}

std::string_view History::before(std::string_view name) const
{
    return described_ ? record_field(described_->record.value, name).value_or("") : "";
}

bool History::has_changed(std::string_view name) const
{
    return record_field(now_, name) != before(name);
}

// A base backup ends with a switch to a new WAL segment. It can hold some WAL beyond that, but a
// client that wrote then has seen the backup running.
bool History::ends_like_backup() const
{
    return row_.is_true(at_switch_column) || before("backup") == "1";
}

// A backup holds no commit that is later than the start of the server that was restored from it.
bool History::has_followed_primary() const
{
    const int64_t started = number(row_.text(started_column));
    const int64_t running_since = std::min(started, number(row_.text(statistics_column)));
    const int64_t last_commit =
        std::max(number(before("at")), number(row_.text(last_commit_column)));
    return (last_commit > running_since &&
            (row_.is_true(standby_column) || running_since < started)) ||
           (row_.is_true(streamed_column) && !ends_like_backup());
}

const char *History::judge_promotion() const
{
    if (row_.is_true(target_column))
        return "it has been recovered to a point in time";
    if (timeline_of(row_.text(wal_file_column)) != timeline_of(before("wal")) + 1 ||
        !has_followed_primary())
        return "it is on a new timeline, and has not been seen to follow the old primary";
    if (before("synchronous") != "1")
        return "it has been promoted, and the old primary had no synchronous standby";
    return nullptr;
}

const char *History::judge_recovery() const
{
    const std::string label = row_.text(label_column);
    if (label == "0")
        return nullptr;
    if (!label.empty() && !before("label").empty())
        return has_changed("label") ? "it has been started from a base backup" : nullptr;
    if (ends_like_backup())
        return "its recovery ended where a base backup does";
    if (!row_.is_true(recovered_column) && has_changed("wal"))
        return "it has been through a recovery, and was restarted before any client could see of "
               "what kind";
    return nullptr;
}

const char *History::judge() const
{
    // Nobody has described this store yet, so only its present start can be judged.
    if (!described_) {
        if (!row_.is_true(recovered_column) || has_followed_primary())
            return nullptr;
        return row_.is_true(target_column) ? judge_promotion() : judge_recovery();
    }

    // pg_upgrade keeps a row's xmin, and a dump does not.
    if (has_changed("system") || has_changed("table")) {
        const bool is_copy =
            described_->xmin != static_cast<uint32_t>(number(described_->record.version));
        return is_copy ? "its records have been copied from another table" : nullptr;
    }
    if (!has_changed("started") || !has_changed("statistics"))
        return nullptr;
    if (timeline_of(row_.text(wal_file_column)) != timeline_of(before("wal")))
        return judge_promotion();
    return judge_recovery();
}

// Of the clients that have read one description, only the first replaces it. A finding is stored in
// the same statement, since the new description and the next restart both erase its grounds.
//
// The commit need not wait for a standby, which gets it before any later write.
std::string History::update(const PostgresClient &client) const
{
    if (finding_ == nullptr && described_ && described_->record.value.rfind(now_, 0) == 0)
        return {};

    const std::string insert =
        "INSERT INTO public.pg_snowflake_record AS r (key, value, version) SELECT ";
    const std::string returning = " RETURNING " + std::string(is_checked_table);
    std::string statement =
        insert + typed_literal(client, history_key) + ", " +
        typed_literal(client, now_ + row_.text(clock_column)) +
        ", txid_current() ON CONFLICT (key) DO UPDATE"
        " SET value = excluded.value, version = excluded.version WHERE r.version = " +
        typed_literal(client, described_ ? described_->record.version : "0", "bigint") + returning;
    if (finding_ != nullptr)
        statement = "WITH described AS (" + statement + ") " + insert +
                    typed_literal(client, restored_key) + ", " + typed_literal(client, finding_) +
                    ", 1 FROM described ON CONFLICT (key) DO NOTHING" + returning;
    return "SET LOCAL synchronous_commit = local; " + on_plain_table(client, statement);
}

void History::check() const
{
    if (finding_ == nullptr && !restored_)
        return;
    throw LinkError(
        "the server seems to have been restored, and to have lost writes: " +
            (finding_ != nullptr ? finding_ : restored_->record.value),
        "Stop the writers on all servers. For each sequence that is attached to this store, call "
        "setval() on every server, with the highest last_value that it has on any. If the store "
        "holds leases, wait until every server's clock has passed the latest lease_until that "
        "snowflake_status has shown on any. After that, or at once if the store has lost no "
        "write, as a superuser in the store's database, run: "
        "DELETE FROM public.pg_snowflake_record WHERE key = 'store/restored'; "
        "Then attach each of those sequences again on one server, which lifts its record.",
        StoreFault::unsafe);
}

} // namespace snowflake
