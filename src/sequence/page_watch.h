// Telling that a sequence's page has not changed, without pinning or locking it.
//
// setval() sends no invalidation, so every statement that draws has to look at the page. Pinning
// and locking it would cost as much as nextval() does, and would make all backends write to one
// cache line. A watch only reads: it remembers the buffer in which the page was last seen. That
// leans on the buffer manager's private parts; see src/pg/README.md.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

class PageWatch
{
public:
    // A watch that never finds its page unchanged.
    PageWatch() = default;

    // The caller holds the buffer's lock, and `values` points into its page.
    PageWatch(Buffer buffer, const FormData_pg_sequence_data *values)
    {
        if (BufferIsLocal(buffer))
            return;
        descriptor_ = GetBufferDescriptor(buffer - 1);
        page_ = BufferGetPage(buffer);
        values_ = values;
        seen_tag_ = descriptor_->tag;
        seen_lsn_ = PageGetLSN(page_);
        seen_values_ = *values;
    }

    // True only if no change to the page had finished when this call began. It does not notice that
    // the sequence has been given a new file. SequenceCheck notices that.
    //
    // With no pin, the buffer can pass to another page at any moment, and with no lock a read can
    // be torn. Neither does harm, because buffers stay mapped and what is read is only compared. A
    // valid buffer with the page's tag has every finished change, and no change leaves both the LSN
    // and the values as they were. The tag is checked again at the end, in case the buffer has
    // passed to an identical page, such as this sequence's in a copy of the database.
    bool is_unchanged() const
    {
        if (descriptor_ == nullptr || !is_in_its_buffer())
            return false;
        pg_read_barrier();
        const bool is_same = PageGetLSN(page_) == seen_lsn_ &&
                             values_->last_value == seen_values_.last_value &&
                             values_->log_cnt == seen_values_.log_cnt &&
                             values_->is_called == seen_values_.is_called;
        pg_read_barrier();
        return is_same && is_in_its_buffer();
    }

private:
    // The tag must be read before the state, because a buffer gets its tag before its contents and
    // is valid only after both. A locked header is refused, because under that lock a buffer can
    // have its new tag while BM_VALID still refers to the old page.
    bool is_in_its_buffer() const
    {
        const bool has_tag = memcmp(&descriptor_->tag, &seen_tag_, sizeof(BufferTag)) == 0;
        pg_read_barrier();
        return has_tag && (buffer_state(descriptor_) & (BM_VALID | BM_LOCKED)) == BM_VALID;
    }

    BufferDesc *descriptor_ = nullptr;
    Page page_ = nullptr;
    const FormData_pg_sequence_data *values_ = nullptr;

    BufferTag seen_tag_{};
    XLogRecPtr seen_lsn_ = InvalidXLogRecPtr;
    FormData_pg_sequence_data seen_values_{};
};

} // namespace snowflake
