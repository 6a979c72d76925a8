// The functions that replace PostgreSQL's nextval(), currval(), lastval() and setval().
//
// A call is "served" once it has been redirected to a replacement. A replacement finds out at run
// time whether the sequence is bound.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

constexpr const char *replacement_schema = "snowflake_internal";

// Call it while the library loads.
void watch_functions();
inline bool is_preloaded;

// A counter that moves whenever a function of the database changes.
inline uint64 function_changes = 1;

// The text or the symbol in a row of pg_proc.
const char *source_of(HeapTuple function);

// Whether that begins like the symbol of every C function of ours. See SQL_FUNCTION.
bool has_own_symbol(HeapTuple function);

// Whether the database has release 1.1 or later, and pg_upgrade is not at work.
bool has_replacements();

// A cheaper test, which a new connection can make without opening more catalogs. If it is false,
// there are no replacements.
bool may_have_replacements();

// Whether a sequence can be bound here. For that the library must also be preloaded.
inline bool can_bind()
{
    return is_preloaded && has_replacements();
}

// Raises an error, with a hint, unless can_bind().
void require_served_database();

// The rest are for a database that has replacements.
Oid replacement_of(Oid sequence_function);
Oid find_replacement(const char *name, std::initializer_list<Oid> types);

inline Oid identity_replacement()
{
    return find_replacement("identity_nextval", {REGCLASSOID, INTERNALOID});
}

// Whether this transaction has created the replacements, so that no other can see them.
bool are_replacements_new();

// Whether the function is PostgreSQL's own nextval(), currval(), lastval() or setval().
bool is_sequence_function(Oid function);

} // namespace snowflake
