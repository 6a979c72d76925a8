// A hash table that is empty at the start of each transaction.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// An Entry begins with its `key`, which is compared by its bytes. The table must be static.
template <typename Entry>
class TransactionTable
{
    using Key = decltype(Entry::key);

public:
    bool is_empty() const { return entries_ == nullptr; }

    const Entry *find(const Key &key) const
    {
        return is_empty() ? nullptr
                          : static_cast<Entry *>(hash_search(entries_, &key, HASH_FIND, nullptr));
    }

    void put(const Entry &entry)
    {
        if (is_empty()) {
            HASHCTL options{};
            options.keysize = sizeof(Key);
            options.entrysize = sizeof(Entry);
            options.hcxt = TopTransactionContext;
            entries_ = hash_create("pg_snowflake transaction", 16, &options,
                                   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
            at_end_.func = [](void *entries) { *static_cast<HTAB **>(entries) = nullptr; };
            at_end_.arg = &entries_;
            MemoryContextRegisterResetCallback(TopTransactionContext, &at_end_);
        }
        *static_cast<Entry *>(hash_search(entries_, &entry.key, HASH_ENTER, nullptr)) = entry;
    }

private:
    HTAB *entries_ = nullptr;
    MemoryContextCallback at_end_{};
};

} // namespace snowflake
