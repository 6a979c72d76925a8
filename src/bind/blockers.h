// What the columns that get a sequence's values have against Snowflake IDs.
#pragma once

#include "bind/snowflake_sequence.h"
#include "sequence/key_failures.h"

namespace snowflake
{

enum class Origin {
    request,
    force, // overrides the guesses, and never a certain failure
    dump,  // a label that was accepted once, and must restore although it might now be refused
    coordinator, // of a cluster, which has checked the columns and their keys for all nodes
};

// The catalog of release 1.1 has neither the functions that guess, nor the argument `force`.
bool can_guess();

IdRange coming_ids(const Layout &layout);

void warn_of_misfit(Oid sequence, const char *detail);

// The guesses read every column of the database, so they are made before draws have to wait. They
// hold as long as no catalog has changed, and add_key_blockers() makes them again otherwise.
struct EarlyFindings {
    List *rows = NIL;
    std::optional<uint64> invalidations; // that this connection had read before
};

// This keeps no lock.
EarlyFindings find_early(Oid sequence, const Layout &layout, Origin origin);

void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      const EarlyFindings &early, Blockers &blockers);

} // namespace snowflake
