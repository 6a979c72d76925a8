// How rows reach a copy: by blocks, from the log, and straight from the trigger. README.md has the
// rules that keep the three from losing or repeating a row.
#pragma once

#include "tools/online/copy.h"

namespace snowflake
{

// Both functions do a moment's work under the active snapshot. The caller has locked the source,
// and has seen that the copy is intact and that the source has kept its form.

// Copies the next blocks, and stops after the one that brings it to `most_rows`. Changes the state,
// and does not store it.
void copy_blocks(Copy &copy, Relation source, const List *checks, std::optional<int64> most_rows);

// Replays and deletes the changes in the log's blocks from `block` on, and returns their number.
// `block` becomes where to go on, or InvalidBlockNumber at the end of the log.
int64 replay_changes(const Copy &copy, Relation source, const List *checks, BlockNumber &block);

// The changes in a source's log, under the active snapshot. It keeps no lock.
std::optional<int64> backlog_of(Oid source);

} // namespace snowflake
