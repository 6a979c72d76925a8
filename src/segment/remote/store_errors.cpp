#include "segment/remote/store_errors.h"

#include "pg/extension_objects.h"
#include "pg/stable_names.h"

extern "C" {
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

const char *how_to_accept_risk(const char *server, Oid relid)
{
    if (!OidIsValid(relid))
        return "Or accept the risk of repeated values with the server option allow_unsafe.";
    return psprintf("Or accept the risk of repeated values with: "
                    "ALTER SERVER %s OPTIONS (%s allow_unsafe 'true');",
                    quote_identifier(server),
                    has_server_option(server, "allow_unsafe") ? "SET" : "ADD");
}

// A server can hold a prefetched range above its last_value. setval() drops that range, which is
// why the hint asks for it on every server.
const char *how_to_repair(const Attachment &attachment, Oid relid)
{
    if (!OidIsValid(relid))
        return "The store has lost data. Stop drawing on all servers. On every one of them, call "
               "setval() with the highest last_value that the sequence has on any, and then "
               "segment_attach() with the same arguments as before.";

    StringInfoData servers;
    initStringInfo(&servers);
    for (int index = 0; index < attachment.store_count; ++index)
        appendStringInfo(&servers, "%s%s", index == 0 ? "" : ", ",
                         quote_literal_cstr(NameStr(attachment.stores[index].server)));
    const char *sequence = quote_literal_cstr(shown_name(relid));
    return psprintf(
        "The store has lost data. Stop drawing on all servers, and let N be the "
        "highest last_value that the sequence has on any. Then, on every one of them, run: "
        "SELECT setval(%s, N); SELECT %s(%s, '%s', ARRAY[%s], %lld);",
        sequence,
        quote_qualified_identifier(get_namespace_name(install_schema()), "segment_attach"),
        sequence, attachment.key, servers.data, static_cast<long long>(attachment.stripe));
}

} // namespace

int sqlstate_for(RangeStatus status)
{
    switch (status) {
    case RangeStatus::exhausted:
        return ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;
    case RangeStatus::unsafe:
    case RangeStatus::mismatch:
        return ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
    case RangeStatus::lost_data:
        return ERRCODE_DATA_CORRUPTED;
    default:
        // Not class 08, which drivers take to mean that their own connection is gone.
        return ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION;
    }
}

const char *hint_for(const StoreAnswer &answer, const Attachment &attachment, int index, Oid relid)
{
    const char *remedy = answer.failure.remedy;
    switch (answer.status) {
    case RangeStatus::exhausted:
        return psprintf("If the sequence can be wider, widen its columns and run: "
                        "ALTER SEQUENCE %s AS bigint NO MAXVALUE;",
                        OidIsValid(relid) ? shown_name(relid) : "...");
    case RangeStatus::unsafe:
        return psprintf("%s %s", remedy,
                        how_to_accept_risk(NameStr(attachment.stores[index].server), relid));
    case RangeStatus::mismatch:
        return "Attach the key with the same servers, in the same order, and the same stripe "
               "everywhere.";
    case RangeStatus::lost_data:
        return how_to_repair(attachment, relid);
    default:
        return remedy[0] != '\0'
                   ? remedy
                   : "Check the stores and the logins. Each store is used again by itself once it "
                     "answers. If one is only slow, raise pg_snowflake.store_timeout and "
                     "pg_snowflake.draw_timeout.";
    }
}

} // namespace snowflake
