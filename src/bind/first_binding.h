// Leaving a database without bindings alone, and making its first binding safe.
//
// While nothing is bound, plans keep PostgreSQL's own calls. Such a plan would fail on a sealed
// sequence. So the first binder tells every connection to plan again, and waits for the statements
// that it was too late for. README.md has the argument.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// A binder waits only for the calls that write.
enum class Effect { reads, writes };

// Whether sequence calls must be served in this database. After a "no", this connection will drop
// its plans before a binding takes effect.
bool serves_calls(Effect effect);

// Call it when a function that is not built in is about to be called.
void note_function_call();

// Has this connection serve its calls for the rest of the transaction.
void expect_binding();
bool is_binding_transaction();

// Call it before a sequence is locked to be bound. If that may be the database's first binding, it
// waits, within lock_timeout, until no other connection can run a native draw.
void wait_for_native_plans();

// Raises an error if that wait, in this transaction, had to pass over a statement.
void require_no_native_plans();

// Makes every connection look for bindings again when this transaction commits.
void announce_binding();

// Call it while the library is being preloaded.
void watch_for_first_binding();

} // namespace snowflake
