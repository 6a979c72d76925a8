// Whether a PostgreSQL store has been restored from a backup.
//
// The row "store/history" describes the server as a client last saw it. A backup holds that row
// too, so a restored server finds a description that no longer fits, and what has changed tells a
// restore from a restart, a crash or a failover. src/stores/README.md has the argument.
#pragma once

#include "stores/adapters/postgresql_table.h"

namespace snowflake
{

constexpr const char *history_key = "store/history";

// While this row exists, the store is refused.
constexpr const char *restored_key = "store/restored";

// Whether the login may ask select_history() for the backup label.
constexpr const char *may_see_label =
    "has_function_privilege('pg_stat_file(text, boolean)', 'EXECUTE')";

std::string select_history(bool with_label);

class History
{
public:
    // `records` has the rows of the two keys, and `row` is the result of select_history().
    History(const Rows &records, const Rows &row, bool is_synchronous, bool is_being_backed_up);

    // The statements that bring the store's rows up to date, or none if they are.
    std::string update(const PostgresClient &client) const;

    // Throws StoreFault::unsafe if the store counts as restored.
    void check() const;

private:
    std::string_view before(std::string_view name) const;
    bool has_changed(std::string_view name) const;
    bool ends_like_backup() const;
    bool has_followed_primary() const;
    const char *judge_promotion() const;
    const char *judge_recovery() const;
    const char *judge() const;

    const Rows &row_;
    const std::optional<TableRow> described_; // its version is the transaction that wrote it
    const std::optional<TableRow> restored_;
    std::string now_;
    const char *finding_; // why the store seems to have been restored since, or null
};

} // namespace snowflake
