#include "citus/metadata.h"

#include "core/text.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "sequence/keys/catalogs.h"

namespace snowflake::citus
{
namespace
{

Oid catalog_oid(const char *name)
{
    return get_relname_relid(name, PG_CATALOG_NAMESPACE);
}

struct Lookup {
    const char *index;
    const char *column; // its first
    RegProcedure equals;
    Datum value;
};

// Calls visit(column) for each row of a catalog, or each that `lookup` finds. column(name) gives a
// value of the row.
template <typename Visit>
void scan_catalog(const char *name, const Lookup *lookup, Visit visit)
{
    const Oid relid = catalog_oid(name);
    Relation catalog = OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : nullptr;
    if (catalog == nullptr)
        return;

    const bool has_key = lookup != nullptr;
    ScanKeyData key;
    if (has_key)
        ScanKeyInit(&key, get_attnum(relid, lookup->column), BTEqualStrategyNumber, lookup->equals,
                    lookup->value);
    SysScanDesc scan =
        systable_beginscan(catalog, has_key ? catalog_oid(lookup->index) : InvalidOid, has_key,
                           nullptr, has_key ? 1 : 0, &key);
    while (HeapTuple row = systable_getnext(scan))
        visit([&](const char *column) { return column_of(row, catalog->rd_att, column); });
    systable_endscan(scan);
    relation_close(catalog, AccessShareLock);
}

int count_rows(const char *name, const Lookup &lookup)
{
    int count = 0;
    scan_catalog(name, &lookup, [&count](auto) { ++count; });
    return count;
}

uint64 node_changes = 1;
std::array<Oid, 2> watched_catalogs;

// A server's own group is also 0 before it is added, and once its metadata has been cleared. But
// then it knows of no node.
Membership read_membership()
{
    Membership found{{}, NIL, false, node_changes};
    watched_catalogs = {catalog_oid("pg_dist_node"), catalog_oid("pg_dist_local_group")};

    std::optional<int> own;
    scan_catalog("pg_dist_local_group", nullptr,
                 [&own](auto column) { own = DatumGetInt32(column("groupid")); });
    scan_catalog("pg_dist_node", nullptr, [&](auto column) {
        found.group = own;
        const int group = DatumGetInt32(column("groupid"));
        found.lists_coordinator |= group == 0;
        const char *role = DatumGetCString(DirectFunctionCall1(enum_out, column("noderole")));
        if (group != own && DatumGetBool(column("isactive")) && strcmp(role, "primary") == 0)
            found.other_groups = lappend_int(found.other_groups, group);
    });
    list_sort(found.other_groups, list_int_cmp);
    return found;
}

} // namespace

const Membership &membership()
{
    static Cached<Membership> known;
    return known.get(node_changes, [] {
        Membership found = read_membership();
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        found.other_groups = list_copy(found.other_groups);
        MemoryContextSwitchTo(caller);
        list_free(known.last().other_groups);
        return found;
    });
}

// Citus invalidates the relation cache's entry for a catalog whenever it changes the rows.
void watch_membership()
{
    watch_relations([](Datum, Oid relid) {
        const auto [nodes, own_group] = watched_catalogs;
        if (!OidIsValid(relid) || !OidIsValid(nodes) || relid == nodes || relid == own_group)
            ++node_changes;
    });
}

bool is_citus_table(Oid table)
{
    return count_rows("pg_dist_partition", {"pg_dist_partition_logical_relid_index", "logicalrelid",
                                            F_OIDEQ, ObjectIdGetDatum(table)}) > 0;
}

// A shard's name ends in its id.
int count_placements(Oid table)
{
    const char *suffix = strrchr(get_rel_name(table), '_');
    const std::optional<int64> shard =
        suffix != nullptr ? parse_integer(suffix + 1, 0, INT64_MAX) : std::nullopt;
    return shard ? count_rows("pg_dist_placement", {"pg_dist_placement_shardid_index", "shardid",
                                                    F_INT8EQ, Int64GetDatum(*shard)})
                 : 0;
}

// Citus itself goes by this name, which any client can take.
bool is_replaying()
{
    constexpr std::string_view prefix = "citus_internal gpid=";
    return strncmp(application_name, prefix.data(), prefix.size()) == 0 && membership().is_worker();
}

List *ask_nodes(const List *groups, const char *query, int timeout_ms)
{
    if (groups == NIL)
        return NIL;
    StringInfo numbers = makeStringInfo();
    foreach_int(group, groups)
        appendStringInfo(numbers, "%s%d", numbers->len > 0 ? "," : "", group);

    const List *rows = as_role(relation_owner(catalog_oid("pg_dist_node")), [&] {
        if (timeout_ms > 0)
            set_config_option("citus.node_connection_timeout", psprintf("%d", timeout_ms),
                              PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
        return select_rows(psprintf(R"(
            WITH asked AS (
                SELECT groupid, nodename, nodeport FROM pg_dist_node
                WHERE groupid = ANY ('{%s}') AND isactive AND noderole = 'primary')
            SELECT groupid, nodename || ':' || nodeport, success, result
            FROM master_run_on_worker(ARRAY(SELECT nodename FROM asked),
                ARRAY(SELECT nodeport FROM asked), ARRAY(SELECT %s::text FROM asked), true)
            JOIN asked ON (nodename, nodeport) = (node_name, node_port) ORDER BY groupid)",
                                    numbers->data, quote_literal_cstr(query)));
    });

    List *answers = NIL;
    foreach_ptr(NullableDatum, row, rows)
        answers = lappend(answers, new (palloc(sizeof(Answer))) Answer{
                                       DatumGetInt32(row[0].value),
                                       TextDatumGetCString(row[1].value),
                                       DatumGetBool(row[2].value),
                                       TextDatumGetCString(row[3].value),
                                   });
    return answers;
}

} // namespace snowflake::citus
