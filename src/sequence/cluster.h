// What the generators and the bindings ask of a cluster, whose nodes all draw for the same tables.
#pragma once

#include "core/label.h"
#include "pg/compat.h"

namespace snowflake
{

struct WorkerGrant;

// The values that a node has to itself, of a sequence that every node has.
struct NodeValues {
    explicit NodeValues(int node) : min((int64{node} << 48) + 1), max(int64{node + 1} << 48) {}

    int64 min;
    int64 max;
};

struct ClusterHooks {
    // This server's number in this database's cluster, if it is in one. The coordinator's is 0.
    std::optional<int> (*node_number)();

    // Whether this connection is the cluster's own, and repeats the DDL of another node.
    bool (*is_replaying)();

    // Whether all nodes have the table. Its rows then lie in other tables, its shards.
    bool (*is_shared)(Oid table);

    // Whether the sequence feeds such a table, so that each node has a copy of it.
    bool (*has_copies)(Oid sequence);

    // Raises an error if another node could issue the same Snowflake IDs.
    void (*check_worker_id)(const Layout &layout, const WorkerGrant &grant);

    // Raises an error if a draw would fill one of several copies of a table, which would then
    // differ. The event trigger for a table's rewrite calls the first.
    void (*note_rewrite)();
    void (*check_draw)();

    // Raises an error unless this node may change the sequence's binding.
    void (*check_binder)(Oid sequence);

    // Gives the sequence's copies a binding, within this transaction. Their Snowflake IDs go on
    // above `floor`. If that ends a binding to such IDs, the result is a bound on those that they
    // gave. Otherwise it is -1.
    int64 (*bind_copies)(Oid sequence, const Binding &wanted, int64 floor);

    // Around each utility statement. PostgreSQL runs it only if the first returns true.
    bool (*before_utility)(Node *statement, const char *source);
    void (*after_utility)(Node *statement);
};

// Null unless Citus is loaded.
inline const ClusterHooks *cluster_hooks;

// A column of a cluster's table has a label that begins so. It carries the binding of the column's
// sequence to the other nodes.
constexpr std::string_view carried_label_prefix = "nodes ";

} // namespace snowflake
