// What core/store.h promises, checked against the store that PG_SNOWFLAKE_STORE_URL names.
// The records stay behind, so use a store that can be thrown away.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "poll_deadline.h"
#include "stores/adapters/adapters.h"

namespace snowflake
{
namespace
{

using Status = Reply::Status;
using namespace std::chrono_literals;

// Behaves like a caller that is interrupted during its nth wait.
class InterruptedDeadline final : public PollDeadline
{
public:
    explicit InterruptedDeadline(int waits) : PollDeadline(30s), waits_left_(waits) {}

    std::chrono::milliseconds remaining() override
    {
        return waits_left_ > 0 ? PollDeadline::remaining() : 0ms;
    }

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        EXPECT_GT(waits_left_--, 0) << "waited after the interruption";
        return PollDeadline::wait(socket, events, limit);
    }

private:
    int waits_left_;
};

// Returns early from every other wait, as a latch that is set does.
class RestlessDeadline final : public PollDeadline
{
public:
    RestlessDeadline() : PollDeadline(30s) {}

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        return ++waits_ % 2 == 0 ? PollDeadline::wait(socket, events, limit) : 0;
    }

private:
    int waits_ = 0;
};

class Contract : public testing::Test
{
protected:
    void SetUp() override
    {
        const char *variable = getenv("PG_SNOWFLAKE_STORE_URL");
        if (variable == nullptr)
            GTEST_SKIP() << "PG_SNOWFLAKE_STORE_URL is not set";
        signal(SIGPIPE, SIG_IGN);
        url = variable;
        store = open();
    }

    std::unique_ptr<Store> open() const { return open_store({url, "", "", false}); }

    // The record's value as another client sees it.
    std::string stored()
    {
        const Reply reply = open()->read(key, deadline);
        EXPECT_EQ(reply.status, Status::ok) << reply.error;
        return reply.record ? reply.record->value : "(absent)";
    }

    Record write(const std::optional<Record> &expected, const std::string &value)
    {
        const Reply reply = store->swap(key, expected, value, deadline);
        EXPECT_EQ(reply.status, Status::ok) << reply.error;
        return reply.record.value();
    }

    Status try_write(const std::optional<Record> &expected, const std::string &value)
    {
        return store->swap(key, expected, value, deadline).status;
    }

    // Adds one to the record `times` times, creating it if need be.
    bool increment(int times)
    {
        const auto own = open();
        while (times > 0) {
            const Reply found = own->read(key, deadline);
            const int next = found.record ? std::stoi(found.record->value) + 1 : 1;
            const Reply reply = own->swap(key, found.record, std::to_string(next), deadline);
            if (found.status == Status::failed || reply.status == Status::failed) {
                fprintf(stderr, "%s %s\n", found.error.c_str(), reply.error.c_str());
                return false;
            }
            times -= reply.status == Status::ok ? 1 : 0;
        }
        return true;
    }

    std::string url;
    std::unique_ptr<Store> store;
    std::string folder = "test" + std::to_string(std::random_device()());
    std::string key = folder + "/A_b.c-1";
    PollDeadline deadline{60s};
};

// First, so that on a new service the swappers also race to create what holds the records. They
// are processes, as in PostgreSQL: the adapters are not for threads.
TEST_F(Contract, RacingSwappersLoseNoIncrement)
{
    std::vector<pid_t> children(4);
    for (pid_t &child : children) {
        child = fork();
        ASSERT_GE(child, 0);
        if (child == 0)
            _exit(increment(15) ? 0 : 1);
    }
    for (const pid_t child : children) {
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
    }
    EXPECT_EQ(stored(), "60");
}

TEST_F(Contract, AnAbsentRecordIsNotAFailure)
{
    EXPECT_EQ(stored(), "(absent)");
}

TEST_F(Contract, ASwapReturnsTheRecordThatAReadFinds)
{
    std::optional<Record> last;
    for (const char *value : {"one", "two", "three"}) {
        const Record written = write(last, value);
        const Record found = open()->read(key, deadline).record.value();
        EXPECT_EQ(written.value, value);
        EXPECT_EQ(found.value, value);
        EXPECT_EQ(found.version, written.version);
        EXPECT_TRUE(!last || last->version != written.version);
        last = written;
    }
}

TEST_F(Contract, CreatingTwiceIsAConflict)
{
    write({}, "one");
    EXPECT_EQ(try_write({}, "two"), Status::conflict);
    EXPECT_EQ(try_write({}, "one"), Status::conflict);
    EXPECT_EQ(stored(), "one");
}

TEST_F(Contract, AStaleSwapIsAConflict)
{
    const Record stale = write({}, "one");
    write(stale, "two");
    EXPECT_EQ(try_write(stale, "three"), Status::conflict);
    EXPECT_EQ(stored(), "two");
}

TEST_F(Contract, TheSameVersionOfAnotherValueIsAConflict)
{
    const Record record = write({}, "one");
    EXPECT_EQ(try_write(Record{"other", record.version}, "two"), Status::conflict);
    EXPECT_EQ(stored(), "one");
}

TEST_F(Contract, ExpectingARecordDoesNotCreateIt)
{
    const Record other = write({}, "one");
    key = folder + "/absent";
    EXPECT_EQ(try_write(other, "two"), Status::conflict);
    EXPECT_EQ(stored(), "(absent)");
}

TEST_F(Contract, LargeNumbersAreComparedExactly)
{
    const Record stale = write({}, "9007199254740992");
    write(stale, "9007199254740993");
    EXPECT_EQ(try_write(stale, "1"), Status::conflict);
}

TEST_F(Contract, AnyPrintableValueComesBack)
{
    std::string printable;
    for (char c = ' '; c <= '~'; c++)
        printable += c;
    std::optional<Record> last;
    for (const std::string &value : {printable, std::string(), std::string(100000, 'x')}) {
        last = write(last, value);
        EXPECT_EQ(stored(), value);
    }
}

TEST_F(Contract, AnEmptyValueIsNotAnAbsentRecord)
{
    write({}, "");
    EXPECT_EQ(try_write({}, "one"), Status::conflict);
}

TEST_F(Contract, SimilarKeysAreDifferentRecords)
{
    const auto names = {"a", "A", "a.", "aa", ".", ".."};
    for (const char *name : names) {
        key = folder + "/" + name;
        write({}, name);
    }
    for (const char *name : names) {
        key = folder + "/" + name;
        EXPECT_EQ(stored(), name);
    }
}

TEST_F(Contract, MalformedKeysAndValuesFail)
{
    for (const char *bad : {"", "a", "a/", "/a", "a/b/c", "a/b c", "a/'"}) {
        EXPECT_EQ(store->read(bad, deadline).status, Status::failed) << bad;
        EXPECT_EQ(store->swap(bad, {}, "1", deadline).status, Status::failed) << bad;
    }
    EXPECT_EQ(try_write({}, "two\nlines"), Status::failed);
    EXPECT_EQ(stored(), "(absent)");
}

TEST_F(Contract, NothingIsSentOnceTheTimeIsUp)
{
    const Record record = write({}, "one");
    InterruptedDeadline expired(0);
    for (const Reply &reply : {store->read(key, expired), store->swap(key, record, "two", expired),
                               open()->read(key, expired)}) {
        EXPECT_EQ(reply.status, Status::failed);
        EXPECT_NE(reply.error.find("timed out"), std::string::npos) << reply.error;
    }
    EXPECT_EQ(stored(), "one");
}

// Interrupts a swap at each of its waits in turn, from connecting onward.
TEST_F(Contract, AnInterruptedSwapFailsAndLeavesTheStoreUsable)
{
    Status status = Status::failed;
    for (int waits = 1; status == Status::failed; waits++) {
        ASSERT_LT(waits, 200);
        store = open();
        key = folder + "/interrupted" + std::to_string(waits);
        InterruptedDeadline interrupted(waits);
        status = store->swap(key, {}, "one", interrupted).status;

        key = folder + "/next" + std::to_string(waits);
        write({}, "two");
        EXPECT_EQ(store->read(key, deadline).record.value().value, "two");
    }
    EXPECT_EQ(status, Status::ok);
}

TEST_F(Contract, AWaitMayReturnEarly)
{
    RestlessDeadline restless;
    const Reply reply = store->swap(key, {}, "one", restless);
    EXPECT_EQ(reply.status, Status::ok) << reply.error;
    EXPECT_EQ(stored(), "one");
}

TEST_F(Contract, ANewServiceHasSpace)
{
    const Reply reply = store->check_space(deadline);
    EXPECT_EQ(reply.status, Status::ok) << reply.error;
}

} // namespace
} // namespace snowflake
