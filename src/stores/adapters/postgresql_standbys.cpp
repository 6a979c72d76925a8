// An ordinary login sees no more of a WAL sender than its process, its database and its
// application_name. So sync_state cannot be asked, and is worked out from the setting.

#include "stores/adapters/postgresql_standbys.h"

namespace snowflake
{

// A logical sender has a database. A base backup has two senders: one reports progress, and the
// other has a temporary slot, unless it was given one. A receiver that only keeps WAL reports no
// replay, which takes pg_read_all_stats to see. Failing that, the tools' own names tell.
const char *const select_senders =
    "SELECT a.application_name,"
    " a.application_name IN ('pg_basebackup', 'barman_streaming_backup')"
    " OR s.pid IN (SELECT pid FROM pg_stat_get_progress_info('BASEBACKUP'))"
    " OR s.pid IN (SELECT active_pid FROM pg_get_replication_slots()"
    " WHERE temporary AND slot_name ~ '^pg_basebackup_'),"
    " a.datid IS NULL AND CASE WHEN s.state IS NOT NULL THEN s.replay_lsn IS NOT NULL"
    " ELSE a.application_name NOT IN ('pg_receivewal', 'barman_receive_wal') END"
    " FROM pg_stat_get_wal_senders() s, pg_stat_get_activity(s.pid) a; ";

namespace
{

enum Column { name_column, backup_column, replays_column };

// A commit waits for `count` of the senders that have one of these names.
struct Quorum {
    int64_t count = 1;
    std::vector<std::string> names;

    bool has(const std::string &sender) const
    {
        return std::any_of(names.begin(), names.end(), [&](const std::string &name) {
            return name == "*" || equals_ignoring_case(name, sender);
        });
    }
};

// The store has checked the syntax, which is "names" or "[FIRST | ANY] count (names)".
Quorum parse_quorum(std::string_view text)
{
    constexpr const char *separators = " \t\n\r\f\v,()";
    Quorum quorum;
    while (!text.empty()) {
        if (take_one_of(text, "(") && !quorum.names.empty()) {
            quorum.count = parse_integer(quorum.names.back(), 1, INT32_MAX).value_or(1);
            quorum.names.clear();
        } else if (take_one_of(text, "\"")) {
            std::string name{take_until(text, "\"")};
            while (take_one_of(text, "\"") && take_one_of(text, "\""))
                name.append("\"").append(take_until(text, "\""));
            quorum.names.push_back(name);
        } else if (!take_one_of(text, separators)) {
            quorum.names.emplace_back(take_until(text, separators));
        }
    }
    return quorum;
}

} // namespace

std::optional<std::string> asynchronous_standby(const Rows &senders,
                                                std::string_view synchronous_names)
{
    const Quorum quorum = parse_quorum(synchronous_names);
    int64_t candidates = 0;
    for (int row = 0; row < senders.count(); ++row) {
        if (!senders.is_true(backup_column, row) && quorum.has(senders.text(name_column, row)))
            ++candidates;
    }

    for (int row = 0; row < senders.count(); ++row) {
        std::string name = senders.text(name_column, row);
        const bool is_standby =
            senders.is_true(replays_column, row) && !senders.is_true(backup_column, row);
        if (is_standby && (!quorum.has(name) || candidates > quorum.count))
            return name;
    }
    return std::nullopt;
}

bool is_being_backed_up(const Rows &senders)
{
    for (int row = 0; row < senders.count(); ++row) {
        if (senders.is_true(backup_column, row))
            return true;
    }
    return false;
}

} // namespace snowflake
