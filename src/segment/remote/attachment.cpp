#include "segment/remote/attachment.h"

#include "core/store.h"
#include "pg/catalog.h"

namespace snowflake
{
namespace
{

void check_key(const char *key)
{
    const size_t length = strlen(key);
    const bool is_plain =
        std::string_view{key}.find_first_not_of(key_characters) == std::string_view::npos;
    if (length == 0 || length > max_key_length || !is_plain || key[0] == '.')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                length > max_key_length ? errmsg("the key is too long")
                                        : errmsg("invalid key \"%s\"", key),
                errdetail("A key has 1 to %zu characters, each of A-Z, a-z, 0-9, \"_\", \"-\" or "
                          "\".\", and does not begin with \".\".",
                          max_key_length));
}

enum Column { seq_column = 1, key_column, servers_column, stripe_column };

// A scan of one sequence's row, or of all rows.
//
// The scan must see the latest committed rows. This table sends no invalidations, so
// GetCatalogSnapshot() takes a new snapshot each time. Unlike GetLatestSnapshot(), it also works in
// a parallel query.
class Scan
{
public:
    explicit Scan(std::optional<Oid> relid, LOCKMODE mode = AccessShareLock)
        : table(table_open(attachment_table(), mode)), mode_(mode),
          snapshot_(RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(table))))
    {
        ScanKeyInit(&key_, seq_column, BTEqualStrategyNumber, F_OIDEQ,
                    ObjectIdGetDatum(relid.value_or(InvalidOid)));
        scan_ = relid
                    ? systable_beginscan(table, primary_key_index(table), true, snapshot_, 1, &key_)
                    : systable_beginscan(table, InvalidOid, false, snapshot_, 0, nullptr);
    }

    HeapTuple next() { return systable_getnext(scan_); }

    // A writer keeps its lock, and shows its change to the rest of its transaction.
    void end()
    {
        systable_endscan(scan_);
        UnregisterSnapshot(snapshot_);
        table_close(table, mode_ == AccessShareLock ? mode_ : NoLock);
        if (mode_ != AccessShareLock)
            CommandCounterIncrement();
    }

    const Relation table;

private:
    const LOCKMODE mode_;
    const Snapshot snapshot_;
    ScanKeyData key_;
    SysScanDesc scan_;
};

// No column can be null.
Datum column_of(Relation table, HeapTuple row, Column column)
{
    bool is_null = false;
    return heap_getattr(row, column, RelationGetDescr(table), &is_null);
}

bool has_row(std::optional<Oid> relid)
{
    Scan scan(relid);
    const bool found = scan.next() != nullptr;
    scan.end();
    return found;
}

HeapTuple make_row(Relation table, Oid relid, const Attachment &attachment)
{
    std::array<Datum, max_stores> servers{};
    for (int index = 0; index < attachment.store_count; ++index)
        servers[index] = NameGetDatum(&attachment.stores[index].server);

    std::array<Datum, stripe_column> values{
        ObjectIdGetDatum(relid), CStringGetTextDatum(attachment.key),
        PointerGetDatum(construct_array(servers.data(), attachment.store_count, NAMEOID,
                                        NAMEDATALEN, false, TYPALIGN_CHAR)),
        Int64GetDatum(attachment.stripe)};
    std::array<bool, values.size()> nulls{};
    if (RelationGetNumberOfAttributes(table) != values.size())
        elog(ERROR, "the columns of table \"%s\" have been changed", attachment_table_name);
    return heap_form_tuple(RelationGetDescr(table), values.data(), nulls.data());
}

} // namespace

ServerProblems describe_attachment(Oid owner, const char *key, ArrayType *servers, int64 stripe,
                                   Attachment &attachment)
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
    ServerProblems problems{};
    const auto *names = reinterpret_cast<const NameData *>(ARR_DATA_PTR(servers));
    for (int index = 0; index < count; ++index) {
        const char *name = NameStr(names[index]);
        if (std::any_of(names, names + index,
                        [name](const NameData &other) { return strcmp(other.data, name) == 0; }))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("server \"%s\" is named twice", name));
        problems[index] = look_up_store(name, owner, attachment.stores[index]);
    }
    return problems;
}

Oid attachment_table()
{
    return dumped_relation(attachment_table_name);
}

bool has_attachments()
{
    return has_row(std::nullopt);
}

List *attached_sequences()
{
    List *sequences = NIL;
    Scan scan(std::nullopt);
    while (HeapTuple row = scan.next())
        sequences = lappend_oid(sequences, sequence_of_row(scan.table, row));
    scan.end();
    return sequences;
}

bool is_attached(Oid relid)
{
    return has_row(relid);
}

List *attached_sequences_of(Oid table)
{
    const List *owned = getOwnedSequences(table);
    List *attached = NIL;
    foreach_oid(relid, owned) {
        if (is_attached(relid))
            attached = lappend_oid(attached, relid);
    }
    return attached;
}

bool load_attachment(Oid relid, Attachment &attachment, ServerProblems &problems)
{
    // The status view holds no lock on the sequence.
    HeapTuple sequence = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    if (sequence == nullptr)
        return false;

    Scan scan(relid);
    HeapTuple row = scan.next();
    if (row != nullptr)
        problems = describe_attachment(
            reinterpret_cast<Form_pg_class>(GETSTRUCT(sequence))->relowner,
            TextDatumGetCString(column_of(scan.table, row, key_column)),
            DatumGetArrayTypeP(column_of(scan.table, row, servers_column)),
            DatumGetInt64(column_of(scan.table, row, stripe_column)), attachment);
    scan.end();
    return row != nullptr;
}

bool delete_attachment(Oid relid)
{
    Scan scan(relid, RowExclusiveLock);
    HeapTuple row = scan.next();
    if (row != nullptr)
        CatalogTupleDelete(scan.table, &row->t_self);
    scan.end();
    return row != nullptr;
}

void save_attachment(Oid relid, const Attachment &attachment)
{
    Scan scan(relid, RowExclusiveLock);
    HeapTuple row = make_row(scan.table, relid, attachment);
    if (HeapTuple old_row = scan.next())
        CatalogTupleUpdate(scan.table, &old_row->t_self, row);
    else
        CatalogTupleInsert(scan.table, row);
    scan.end();
}

Oid sequence_of_row(Relation table, HeapTuple row)
{
    return DatumGetObjectId(column_of(table, row, seq_column));
}

} // namespace snowflake
