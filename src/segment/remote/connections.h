// This process's connections to the stores that give ranges, and how to report their answers.
#pragma once

#include "core/range_protocol.h"
#include "segment/remote/attachment.h"
#include "segment/remote/foreign_server.h"
#include "stores/access.h"

namespace snowflake
{

// A RangeReply as plain data, with no destructor for an error to skip.
struct StoreAnswer {
    RangeStatus status;
    Range range;
    StoreFailure failure;
};

// For use within without_postgres(). The result is valid until the next call.
Store &connection_to(const StoreAddress &address);

void close_connections();

// Records in the health table what an answer shows about its store.
void note_health(const StoreAddress &address, const StoreAnswer &answer);

// Calls request(store), which gives a RangeReply, and notes the answer.
template <typename Request>
StoreAnswer call_store(const StoreAddress &address, Request request)
{
    prepare_for_stores();
    StoreAnswer answer{};
    without_postgres([&] {
        const RangeReply reply = request(connection_to(address));
        answer = {reply.status, reply.range, keep_failure(reply)};
    });
    note_health(address, answer);
    return answer;
}

// Now and then, asks a store that has just answered whether it is running out of space.
void check_space(const StoreAddress &address, LatchDeadline &deadline);

// Limits how many of the server's backends are connected to one URL at a time. The others queue on
// a heavyweight lock, which can be cancelled and which an error releases.
class ConnectionPermit
{
public:
    static std::optional<ConnectionPermit> if_free(const StoreAddress &address);
    static ConnectionPermit await(const StoreAddress &address);

    bool had_to_wait() const { return had_to_wait_; }

    // Closes this process's connections too.
    void give_back() const;

private:
    ConnectionPermit(const StoreAddress &address, int number);

    LOCKTAG lock_{};
    bool had_to_wait_ = false;
};

int sqlstate_for(RangeStatus status);

// What to do about the answer of the store at `index`. With the sequence's `relid`, which only a
// process in its database can give, the hint has the commands.
const char *hint_for(const StoreAnswer &answer, const Attachment &attachment, int index, Oid relid);

} // namespace snowflake
