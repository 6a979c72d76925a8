// Refusing a command that writes, in a transaction or a process that may not write.
#pragma once

namespace snowflake
{

// Raises the errors that nextval() does in a read-only transaction, a standby or a parallel query.
void require_writable(const char *command);

// The same, except that a parallel query's leader passes. A draw needs no transaction id, changes
// no snapshot and keeps its state in this process, so it changes nothing that the workers have
// copied from the leader.
void require_may_draw(const char *command);

} // namespace snowflake
