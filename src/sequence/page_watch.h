// Telling that a sequence's page has not changed, without pinning or locking it.
//
// setval() sends no invalidation, so every statement that draws has to look at the page. Pinning
// and locking it would cost as much as nextval() does, and would make all backends write to one
// cache line. A watch only reads: it remembers the buffer in which the page was last seen.
#pragma once

#include "pg/compat.h"

extern "C" {
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
}

namespace snowflake
{

class PageWatch
{
public:
    // A watch that never finds its page unchanged.
    PageWatch() = default;

    // The caller holds the buffer's lock, and `values` points into its page.
    PageWatch(Buffer buffer, const FormData_pg_sequence_data *values);

    // True only if no change to the page had finished when this call began. It does not notice that
    // the sequence has been given a new file. StandingChecks notices that.
    bool is_unchanged() const;

private:
    bool is_in_its_buffer() const;

    BufferDesc *descriptor_ = nullptr;
    Page page_ = nullptr;
    const FormData_pg_sequence_data *values_ = nullptr;

    BufferTag seen_tag_{};
    XLogRecPtr seen_lsn_ = InvalidXLogRecPtr;
    FormData_pg_sequence_data seen_values_{};
};

} // namespace snowflake
