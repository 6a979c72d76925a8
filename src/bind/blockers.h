// The reasons why a sequence cannot be bound: in its definition, and in the columns that it feeds.
#pragma once

#include "core/layout.h"
#include "sequence/keys/failures.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

class Blockers
{
public:
    // A reason and its remedy, in sentences.
    void add(const char *reason) { certain_ = lappend(certain_, pstrdup(reason)); }

    // The same for one that `force` overrides.
    void add_guess(const char *reason) { guesses_ = lappend(guesses_, pstrdup(reason)); }

    bool has_any() const { return certain_ != NIL || guesses_ != NIL; }
    bool are_all_guesses() const { return certain_ == NIL; }

    // The first reasons, one on each line. Guesses come last.
    const char *text() const;

private:
    List *certain_ = NIL;
    List *guesses_ = NIL;
};

// Who asks for a binding, which decides what is checked.
enum class Origin {
    request,
    force, // overrides the guesses, and never a certain failure
    dump,  // a label that was accepted once, and must restore although it might now be refused
    coordinator, // of a cluster, which has checked the columns and their keys for all nodes
};

// Adds the properties that would let the sequence give a value twice, whichever generator it is
// bound to.
void add_guarantee_blockers(const OpenSequence &sequence, Blockers &blockers);

// Adds the parts of the sequence's definition that keep it from giving the layout's IDs.
void add_definition_blockers(const OpenSequence &sequence, const Layout &layout,
                             Blockers &blockers);

// The highest key, up to `at_most`, in the columns that the sequence feeds. They are read with the
// rights of its owner. If those do not suffice, this adds a blocker. With a `next_step` it also
// warns of other roles' tables, as highest_key() does.
std::optional<int64> highest_stored(const OpenSequence &sequence, Blockers &blockers,
                                    int64 at_most = INT64_MAX, const char *next_step = nullptr);

// The catalog of release 1.1 has neither the functions that guess, nor the argument `force`.
bool can_guess();

// From the next ID of the layout to its last.
IdRange coming_ids(const Layout &layout);

void warn_of_misfit(Oid sequence, const char *detail);

// The guesses read every column of the database, so they are made before draws have to wait. They
// hold as long as no catalog has changed, and add_key_blockers() makes them again otherwise.
struct EarlyFindings {
    List *rows = NIL;
    std::optional<uint64> invalidations; // that this connection had read before
};

// Makes those guesses, and keeps no lock.
EarlyFindings find_early(Oid sequence, const Layout &layout, Origin origin);

// Adds what would fail on the layout's IDs, or change them, in the columns that the sequence feeds.
void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      const EarlyFindings &early, Blockers &blockers);

} // namespace snowflake
