// The page on which the spans that a rewind has left behind reach the standbys. So does the
// server's ceiling, while IDs are unusually far ahead of the clock.
//
// It must serve every database, under any release's catalog, and outlast the rollback of the insert
// that set a rewind off. No catalog does that. So it is the only page of a file in the global
// tablespace, which the first write creates. WAL replay, base backups, pg_rewind and checksums
// treat it like any relation's.
#pragma once

#include "core/spans.h"
#include "pg/compat.h"

namespace snowflake
{

// These bytes are stored.
struct RewindPage {
    UsedSpans used;
    UnixTime ceiling = distant_past;    // or the time that the last rewind went to
    UnixTime written_at = distant_past; // of the ceiling, by the writer's clock
};

// Also returns the page's LSN. The caller keeps writers out.
std::pair<RewindPage, XLogRecPtr> read_rewind_page();

// Returns once the WAL record is flushed here. The caller keeps all others out.
void write_rewind_page(const RewindPage &contents);

} // namespace snowflake
