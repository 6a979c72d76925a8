#include "snowflake/state_file.h"

#include <fcntl.h>

#include "core/store.h"
#include "pg/files.h"

namespace snowflake
{
namespace
{

// The file is one line of text, padded to a fixed size and ended by a checksum. Like pg_control it
// is small enough for a disk to write whole or not at all. Release 1.1's has half the size.
constexpr int file_size = 512;
constexpr int checksum_size = std::string_view{"checksum=4294967295 \n"}.size();

constexpr const char *new_file_name = "pg_snowflake.state.tmp";

using FieldName = std::array<char, 16>;

FieldName numbered(const char *name, int number)
{
    FieldName result;
    snprintf(result.data(), result.size(), "%s%d", name, number);
    return result;
}

} // namespace

std::optional<ServerState> read_state_file()
{
    FileBuffer buffer;
    const auto text = read_file(state_file_name, buffer);
    if (!text)
        return ServerState{};
    if (record_number(*text, "checksum") !=
        checksum_of(text->substr(0, text->size() - checksum_size)))
        return std::nullopt;

    const auto number = [&](const char *name) { return record_number(*text, name).value_or(0); };
    const auto time = [&](const char *name) {
        return number(name) == 0 ? distant_past : from_unix_ms(number(name));
    };
    ServerState state{time("ceiling"),
                      time("failover_floor"),
                      Millis{number("failover_lead")},
                      static_cast<Oid>(number("raised_in")),
                      number("takeover"),
                      {},
                      time("own_from"),
                      static_cast<uint32>(number("worker"))};
    for (int i = 0; i < SkippedSpans::capacity; ++i)
        state.skipped.add({{time(numbered("from", i).data()), time(numbered("to", i).data())}, {}});
    return state;
}

void write_state_file(const ServerState &state, bool in_place)
{
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfoString(&text, record_format.data());

    // The file has 0 for "never".
    const auto add = [&text](const char *name, long long number) {
        appendStringInfo(&text, " %s=%lld", name, std::max(number, 0LL));
    };
    add("ceiling", to_unix_ms(state.ceiling));
    add("failover_floor", to_unix_ms(state.failover_floor));
    add("failover_lead", state.allowed_lead.count());
    add("raised_in", state.raised_in);
    add("takeover", state.takeover);
    add("own_from", to_unix_ms(state.own_from));
    add("worker", state.worker);
    int count = 0;
    for (const Skip &skip : state.skipped) {
        add(numbered("from", count).data(), to_unix_ms(skip.from));
        add(numbered("to", count++).data(), to_unix_ms(skip.to));
    }
    Assert(text.len < file_size - checksum_size);
    appendStringInfoSpaces(&text, file_size - checksum_size - text.len);
    appendStringInfo(&text, "checksum=%010u \n", checksum_of(text.data));

    // A new file gets its name only once it is whole, so a full disk leaves no damaged one.
    const char *name = in_place ? state_file_name : new_file_name;
    write_and_close(open_file(name, O_WRONLY | O_CREAT), name, text.data);
    if (!in_place)
        durable_rename(new_file_name, state_file_name, ERROR);
    pfree(text.data);
}

} // namespace snowflake
