// Following the commands that create, change or drop what bindings depend on.
#pragma once

#include "bind/key_guard.h"
#include "sequence/label.h"

namespace snowflake
{

// One utility statement, and the relations that it has touched.
class WatchedStatement
{
public:
    static bool is_needed_for(Node *statement);

    // If begin() raises no error, call end() when the statement has ended or failed, and then
    // succeeded() if it has not failed.
    void begin(Node *statement, bool is_subcommand);
    void end();
    void succeeded();

    // What the object access hook passes on.
    static void relation_accessed(ObjectAccessType access, Oid relid);

    // Refuses the running statement now, if the catalogs show that succeeded() would.
    static void check_early();

private:
    void note(List *&relations, Oid relid) const;
    void look_before();
    void look_after();
    bool is_left_to_outer(Oid table) const;
    bool has_lost_its_table() const;

    static WatchedStatement *current_;

    WatchedStatement *outer_ = nullptr;
    WatchedStatement *whole_ = nullptr; // the statement that the user wrote
    Node *statement_ = nullptr;
    MemoryContext memory_ = nullptr;
    List *altered_ = NIL;
    List *restarted_tables_ = NIL;
    List *identity_originals_ = NIL;
    List *created_tables_ = NIL; // one, but also its TOAST table and what an event trigger creates

    // These count only in the whole statement.
    Binding rule_{};
    bool has_bindings_ = false;
    bool follows_keys_ = false;
    bool is_checked_early_ = false;
    Change change_;
    List *created_sequences_ = NIL;
    List *parents_at_risk_ = NIL;
    List *defined_columns_ = NIL;
    const char *defined_dependent_ = nullptr;
    Oid defined_table_ = InvalidOid;
};

} // namespace snowflake
