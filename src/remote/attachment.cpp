#include "remote/attachment.h"

#include "server/call_site.h"
#include "server/run_sql.h"

extern "C" {
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
}

namespace snowflake
{
namespace
{

constexpr const char *table_name = "segment_attachment";

enum Column { seq_column = 1, key_column, servers_column, stripe_column };

// The characters that all four stores take in a name.
void check_key(const char *key)
{
    const size_t length = strlen(key);
    const size_t plain =
        strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    if (length == 0 || length > max_key_length || plain < length || key[0] == '.')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                length > max_key_length ? errmsg("the key is too long")
                                        : errmsg("invalid key \"%s\"", key),
                errdetail("A key has 1 to %zu characters, each of A-Z, a-z, 0-9, \"_\", \"-\" or "
                          "\".\", and does not begin with \".\".",
                          max_key_length));
}

// Only the extension's functions may change the table, so they do it as its owner.
std::optional<int64> change_table(Oid function, const char *statement)
{
    Relation table = table_open(extension_relation(function, table_name), RowExclusiveLock);
    const Oid owner = table->rd_rel->relowner;
    table_close(table, NoLock);
    return run_sql_as(owner, statement);
}

} // namespace

void describe_attachment(const OpenSequence &sequence, const char *key, ArrayType *servers,
                         int64 stripe, Attachment &attachment)
{
    check_key(key);
    if (stripe < 1 || stripe > max_stripe)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("stripe must be 1 to %lld, not %lld", static_cast<long long>(max_stripe),
                       static_cast<long long>(stripe)));

    const int count = ArrayGetNItems(ARR_NDIM(servers), ARR_DIMS(servers));
    if (count < 1 || count > max_stores)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("servers must name 1 to %d servers, not %d", max_stores, count));
    if (array_contains_nulls(servers))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("servers must not contain null"));

    strlcpy(attachment.key, key, sizeof attachment.key);
    attachment.stripe = stripe;
    attachment.store_count = count;
    const auto *names = reinterpret_cast<const NameData *>(ARR_DATA_PTR(servers));
    for (int index = 0; index < count; ++index) {
        const char *name = NameStr(names[index]);
        if (std::any_of(names, names + index,
                        [name](const NameData &other) { return strcmp(other.data, name) == 0; }))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("server \"%s\" is named twice", name));
        look_up_store(name, sequence.relation->rd_rel->relowner, attachment.stores[index]);
    }
}

bool load_attachment(const OpenSequence &sequence, Oid function, Attachment &attachment)
{
    // The row goes with the sequence's definition, which is not subject to the query's snapshot.
    Relation table = table_open(extension_relation(function, table_name), AccessShareLock);
    Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
    ScanKeyData scan_key;
    ScanKeyInit(&scan_key, seq_column, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(sequence.relid()));
    SysScanDesc scan =
        systable_beginscan(table, extension_relation(function, "segment_attachment_pkey"), true,
                           snapshot, 1, &scan_key);

    HeapTuple row = systable_getnext(scan);
    if (row != nullptr) {
        const auto column = [&](Column number) {
            bool is_null = false;
            return heap_getattr(row, number, RelationGetDescr(table), &is_null);
        };
        describe_attachment(sequence, TextDatumGetCString(column(key_column)),
                            DatumGetArrayTypeP(column(servers_column)),
                            DatumGetInt64(column(stripe_column)), attachment);
    }
    systable_endscan(scan);
    UnregisterSnapshot(snapshot);
    table_close(table, AccessShareLock);
    return row != nullptr;
}

bool delete_attachment(Oid relid, Oid function)
{
    return change_table(function, psprintf("DELETE FROM %s WHERE seq = '%u'::oid RETURNING stripe",
                                           extension_name(function, table_name), relid))
        .has_value();
}

void save_attachment(Oid relid, Oid function, const Attachment &attachment)
{
    StringInfoData servers;
    initStringInfo(&servers);
    for (int index = 0; index < attachment.store_count; ++index)
        appendStringInfo(&servers, "%s%s", index > 0 ? ", " : "",
                         quote_literal_cstr(NameStr(attachment.stores[index].server)));

    change_table(
        function,
        psprintf("INSERT INTO %s VALUES ('%u', %s, ARRAY[%s], %lld) ON CONFLICT (seq) DO UPDATE "
                 "SET key = excluded.key, servers = excluded.servers, stripe = excluded.stripe",
                 extension_name(function, table_name), relid, quote_literal_cstr(attachment.key),
                 servers.data, static_cast<long long>(attachment.stripe)));
}

} // namespace snowflake
