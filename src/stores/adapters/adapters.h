// The way into the store adapters: a URL's scheme picks one.
#pragma once

#include <memory>
#include <string>

#include "core/store.h"
#include "stores/adapters/inquiry.h"

namespace snowflake
{

// Where stores keep what they learn of addresses. See FailedAddresses and KnownStores in
// core/store.h.
class AddressBook
{
public:
    virtual uint64_t rank(uint64_t address) = 0;
    virtual void note(uint64_t address, bool has_failed) = 0;
    virtual std::optional<KnownStore> known_store(uint64_t url) = 0;
    virtual void note_store(const KnownStore &store) = 0;

protected:
    ~AddressBook() = default;
};

struct StoreOptions {
    std::string url;
    std::string user; // when not empty, these two override the URL's
    std::string password;
    // PostgreSQL only: fail unless `password` is given and the server really asks for it.
    bool require_password = false;
    bool allow_unsafe = false;   // use the store even if it can lose an acknowledged write
    AddressBook *book = nullptr; // must outlive the store; by default, one for this process
};

// What can be told from a URL without touching the network.
struct UrlFacts {
    std::string problem;          // why it is unusable, as a sentence without the URL; or empty
    std::string missing_package;  // the library that this build lacks for it; or empty
    bool has_password = false;    // in any position
    bool names_files = false;     // it makes the client read a file, such as a key
    bool can_hold_leases = false; // false for Redis, whose failover loses writes
};

UrlFacts inspect_url(const std::string &url);

// The most file descriptors that an open store has: its socket, and the pair that libcurl wakes
// itself with, or that leads into a TlsTunnel.
constexpr int descriptors_per_store = 3;

// Does not connect. If the URL is unusable, every call on the result fails and says why.
std::unique_ptr<Store> open_store(const StoreOptions &options);

// All that the module exports, as the symbol pg_snowflake_adapters. A release that changes only the
// last digit of the version must keep this type, and every type that it reaches, as they are.
struct StoreAdapters {
    decltype(&snowflake::inspect_url) inspect_url;
    decltype(&snowflake::open_store) open_store;
    decltype(&snowflake::begin_inquiry) begin_inquiry; // null in a build without libpq
};

} // namespace snowflake
