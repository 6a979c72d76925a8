// The functions that replace PostgreSQL's nextval(), currval(), lastval() and setval().
//
// A call is "served" once it has been redirected to a replacement. A replacement finds out at run
// time whether the sequence is bound. Calls are served in every database that has the extension,
// even if nothing is bound there: a statement that was planned before the first binding may be
// waiting for the sequence's lock, and must not fail when it gets the lock. See lone_insert.h for
// the one exception.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

constexpr const char *replacement_schema = "snowflake_internal";

// The replacements' OIDs. Most connections need only one or two, so the others are looked up on
// demand.
struct Replacements {
    Oid schema;
    Oid nextval;

    // For a function that is_sequence_function() accepts.
    Oid replacement_of(Oid function) const;

    Oid find(const char *name, std::initializer_list<Oid> types) const;
    Oid identity_nextval() const { return find("identity_nextval", {REGCLASSOID, INTERNALOID}); }
};

// Whether the function is PostgreSQL's own nextval(), currval(), lastval() or setval().
bool is_sequence_function(Oid function);

// Whether the text has the name of one of those four as a whole word.
bool mentions_sequence_function(std::string_view text);

// Makes replacements() work. Call it while the library is being preloaded.
void enable_replacements();
inline bool is_preloaded;

// A counter that moves whenever a function of the database changes.
inline uint64 function_changes = 1;

// Returns nothing if no call is served here: the library is not preloaded, the database does not
// have release 1.1 or later, or pg_upgrade is at work.
std::optional<Replacements> replacements();

// A cheaper test than replacements(), which a new connection can make without opening more
// catalogs. If it is false, there are no replacements.
bool may_have_replacements();

// For late_hooks.cpp. Of these, only lastval() and setval() can be called.
std::optional<Replacements> replacements_without_preloading();

// Raises an error, with a hint, unless there are replacements.
void require_served_database();

// The transaction that created the replacements, which may be the current one.
TransactionId installed_by(const Replacements &functions);

} // namespace snowflake
