// Keeping lastval() from giving another table's key after one of our generators has made a key.
//
// PostgreSQL's lastval() reads the sequence that nextval() last drew from. An extension cannot
// clear that choice without clearing every currval() too. So a statement that makes keys draws once
// from a marker, a sequence on which nobody has a privilege. lastval() then fails until the next
// native draw, however that is made, and the connection's other sequences stay as they are.
//
// A superuser may read the marker, and PostgreSQL's error does not say what to do. So the hooks in
// bind/ also ask refuse_lastval_of_key() wherever they see a lastval().
#pragma once

#include "pg/function.h"

namespace snowflake
{

struct SessionSequence;

// What a served nextval() last drew from, unless one of our generators has made a key since.
inline SessionSequence *last_served;

// Whether a generator's call in `query`, which is `whole` or a part of it, makes a key. It does in
// an insert into a table that gets no key from PostgreSQL's nextval(). If so, this prepares for
// that.
bool makes_key(const Query &query, Query &whole);

// For a generator's support function. Returns a call that is_key_call() accepts if it makes a key,
// and otherwise null.
FuncExpr *plan_key_call(const PlannerInfo &root, const FuncExpr &call);

inline bool is_key_call(const FmgrInfo &function)
{
    return has_note(function, key_call_note);
}

// Called once, before this connection's first key. It gets the whole query if one is being planned.
inline void (*first_key_hook)(Query *query);

// Makes the marker the sequence of PostgreSQL's lastval(), and returns whether it could. It reads
// the marker's page once in a thousand calls.
bool draw_marker();

// Whether the marker still is that sequence, so that nothing has been drawn natively since.
bool is_marker_last();

// Draws the marker, in place of a value that lastval() cannot give.
void note_key_drawn();

// Raises an error if the marker is the sequence of lastval().
void refuse_lastval_of_key();

// For DISCARD SEQUENCES.
void forget_key_drawn();

} // namespace snowflake
