// A connection to PostgreSQL for its adapter: libpq, made to wait through a Deadline.
#pragma once

#include <libpq-fe.h>

#include <map>
#include <memory>
#include <vector>

#include "core/store.h"

namespace snowflake
{

using Keywords = std::map<std::string, std::string>;
using Connection = std::unique_ptr<PGconn, decltype(&PQfinish)>;
using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

// Does not wait. The caller checks PQstatus(), and goes on with PQconnectPoll().
Connection start_connection(const Keywords &keywords);

// The rows of one statement. A value beyond the last row is null.
class Rows
{
public:
    explicit Rows(Result result) : result_(std::move(result)) {}

    int count() const { return PQntuples(result_.get()); }
    bool is_true(int column, int row = 0) const { return text(column, row) == "t"; }

    bool has(int column, int row = 0) const
    {
        return row < count() && PQgetisnull(result_.get(), row, column) == 0;
    }

    std::string text(int column, int row = 0) const
    {
        return has(column, row) ? PQgetvalue(result_.get(), row, column) : "";
    }

private:
    Result result_;
};

// What the server answered to a string of statements.
struct Answer {
    std::vector<Rows> rows; // of each statement that returns any, up to the first error
    std::string sqlstate;   // empty unless a statement or the commit has failed
    std::string error;
    std::string warning; // the last one
};

// A lost connection and the end of the time throw LinkError. Then the client is only destroyed.
class PostgresClient
{
public:
    PostgresClient(const Keywords &keywords, Deadline &deadline);
    PostgresClient(const PostgresClient &) = delete;
    PostgresClient &operator=(const PostgresClient &) = delete;

    bool used_password() const { return PQconnectionUsedPassword(connection_.get()) != 0; }

    std::string literal(const std::string &text) const;
    std::string quoted_user() const;

    // The statements travel in one message, and so form one transaction.
    Answer run(const std::string &statements, Deadline &deadline);

private:
    static void receive_notice(void *context, const PGresult *notice) noexcept;
    [[noreturn]] void fail() const;
    std::string take_escaped(char *escaped) const;
    Result next_result(Deadline &deadline);

    char warning_[256] = "";
    Connection connection_;
};

} // namespace snowflake
