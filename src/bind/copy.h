// Serving the defaults that COPY FROM evaluates.
//
// COPY does not go through the planner: it compiles the defaults straight from the table's entry
// in the relation cache. To take the command over would mean repeating its privilege checks, and
// would hide it from the hooks of libraries that were loaded earlier, an auditor's among them.
//
// So PostgreSQL runs the command. While it compiles the defaults, this backend's cache entry has a
// substitute tuple descriptor, whose defaults are served. That is put in when COPY has checked the
// privileges. The original is restored when COPY compiles the last of those defaults, which is
// before COPY reads a row or fires a trigger.
//
// Citus and TimescaleDB run COPY themselves, but take the same two steps. Citus compiles the
// defaults from a copy of the descriptor, which it makes between them.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

class ServedCopy
{
public:
    // Call end() when the statement has ended or failed.
    void begin(const CopyStmt *statement);
    void end();

    // The events that the hooks pass on. They do nothing outside a COPY.
    static void privileges_checked(const List *range_table);
    static void relation_invalidated();

    static void defaults_compiled();

private:
    void substitute_if_needed(Oid relid);
    void install();
    void restore();

    static ServedCopy *current_;

    ServedCopy *outer_ = nullptr;
    const CopyStmt *statement_ = nullptr; // until its privileges have been checked
    Relation table_ = nullptr;            // while the substitute is in its entry
    TupleDesc original_ = nullptr;
    TupleDesc substitute_ = nullptr; // COPY goes on reading it after restore()
};

} // namespace snowflake
