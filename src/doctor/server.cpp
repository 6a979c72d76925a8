// What the doctor must know of this server, and no status view shows.

#include "bind/replacements.h"
#include "doctor/privilege.h"
#include "pg/alter_system.h"
#include "pg/wait.h"
#include "snowflake/layout_type.h"
#include "snowflake/rewind_page.h"
#include "snowflake/server_ceiling.h"
#include "stores/access.h"

using namespace snowflake;

namespace
{

// The entries of the configuration files as they are on disk, in the order in which a start would
// apply them. Those after a syntax error may be missing.
const ConfigVariable *read_configuration()
{
    ConfigVariable *first = nullptr;
    ConfigVariable *last = nullptr;
    ParseConfigFile(ConfigFileName, true, nullptr, 0, 0, DEBUG3, &first, &last);
    ParseConfigFile(PG_AUTOCONF_FILENAME, false, nullptr, 0, 0, DEBUG3, &first, &last);
    return first;
}

bool sets(const ConfigVariable &entry, const char *name)
{
    return entry.name != nullptr && entry.value != nullptr && pg_strcasecmp(entry.name, name) == 0;
}

// A draw overwrites the file in place, and a read at that moment can get a part of each version.
std::optional<ServerState> read_whole_state_file()
{
    std::optional<ServerState> state = read_state_file();
    for (int tries = 0; !state && tries < 3; ++tries) {
        sleep_on_latch(Millis{1}, WaitFor::clock);
        state = read_state_file();
    }
    return state;
}

} // namespace

SQL_FUNCTION(is_preloaded)
{
    PG_RETURN_BOOL(is_preloaded);
}

SQL_FUNCTION(allows_alter_system)
{
    PG_RETURN_BOOL(allows_alter_system());
}

SQL_FUNCTION(libraries_in_files)
{
    require_status_privilege();
    char *value = pstrdup("");
    for (const ConfigVariable *entry = read_configuration(); entry != nullptr;
         entry = entry->next) {
        if (sets(*entry, "shared_preload_libraries"))
            value = entry->value;
    }

    begin_table(fcinfo);
    if (List *libraries = NIL; SplitDirectoriesString(value, ',', &libraries)) {
        foreach_ptr(const char, library, libraries) {
            const char *slash = last_dir_separator(library);
            const std::string_view file = slash != nullptr ? slash + 1 : library;
            Row{}
                .add_text(library)
                .add(BoolGetDatum(file.substr(0, file.find('.')) == "pg_snowflake"))
                .append_to_table(fcinfo);
        }
    }
    return 0;
}

SQL_FUNCTION(passwords_in_files)
{
    require_status_privilege();
    begin_table(fcinfo);
    for (const ConfigVariable *entry = read_configuration(); entry != nullptr;
         entry = entry->next) {
        if (sets(*entry, "pg_snowflake.coordinator") && report_on_url(entry->value).has_password)
            Row{}
                .add_text(entry->filename)
                .add(Int32GetDatum(entry->sourceline))
                .append_to_table(fcinfo);
    }
    return 0;
}

// ServerCeiling::report() would look for a takeover, and so write a file. A standby's state file is
// only its base backup's.
SQL_FUNCTION(ceiling_status)
{
    require_status_privilege();
    const UnixTime now = wall_time();
    const std::optional<ServerState> found =
        RecoveryInProgress() ? ServerState{} : read_whole_state_file();
    const ServerState state = found.value_or(ServerState{});

    // A database's ceiling follows a rewind only at its next draw.
    UnixTime ceiling = std::max(state.ceiling, now);
    if (const UnixTime own = to_unix_time(PG_GETARG_TIMESTAMPTZ(0));
        own > ceiling && !read_rewind_page().first.used.holds(own, now))
        ceiling = own;

    return Row{}
        .add(BoolGetDatum(!found))
        .add_time(ceiling)
        .add_interval(greatest_lead())
        .add(BoolGetDatum(state.skipped.around(now).has_value()))
        .to_datum(fcinfo);
}

SQL_FUNCTION(counter_layouts)
{
    require_status_privilege();
    begin_table(fcinfo);

    // The rows are built after the release of the table's lock.
    using Counter = std::pair<Layout, bool>;
    auto *counters = static_cast<Counter *>(palloc(CounterTable::capacity() * sizeof(Counter)));
    int count = 0;
    counter_table->for_each([&](const CounterSlot &slot) {
        if (slot.pinned_at != 0)
            counters[count++] = {slot.layout, slot.position() != distant_past};
    });
    for (int index = 0; index < count; ++index)
        Row{}
            .add_text(layout_name(counters[index].first).data())
            .add(BoolGetDatum(counters[index].second))
            .append_to_table(fcinfo);
    return 0;
}

SQL_FUNCTION(worker_in)
{
    require_status_privilege();
    const std::optional<int64> worker = current_worker(layout_argument(fcinfo, 0));
    if (!worker)
        PG_RETURN_NULL();
    PG_RETURN_INT64(*worker);
}
