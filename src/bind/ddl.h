// Following the commands that create, change or drop what bindings depend on.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// One utility statement, and the relations that it has touched.
class WatchedStatement
{
public:
    static bool is_needed_for(Node *statement);

    // Call end() when the statement has ended or failed, and then succeeded() if it has not failed.
    void begin(Node *statement, bool is_subcommand);
    void end();
    void succeeded();

    // What the object access hook passes on.
    static void relation_accessed(ObjectAccessType access, Oid relid);

private:
    void note(List *&relations, Oid relid) const;
    static void extension_dropped();

    static WatchedStatement *current_;

    WatchedStatement *outer_ = nullptr;
    WatchedStatement *whole_ = nullptr; // the statement that the user wrote
    Node *statement_ = nullptr;
    MemoryContext memory_ = nullptr;
    List *created_ = NIL;
    List *altered_ = NIL;
    List *restarted_tables_ = NIL;
};

} // namespace snowflake
