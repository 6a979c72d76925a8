#include "stores/adapters/postgresql_client.h"

#include <cstdio>
#include <cstring>

#include "stores/adapters/link.h"

namespace snowflake
{
namespace
{

// libpq follows the cause with lines of advice.
std::string first_line(const char *message)
{
    return std::string(split(message, '\n').front());
}

const char *field_of(const PGresult *result, int field, const char *otherwise)
{
    const char *text = PQresultErrorField(result, field);
    return text != nullptr ? text : otherwise;
}

} // namespace

Connection start_connection(const Keywords &keywords)
{
    std::vector<const char *> names;
    std::vector<const char *> values;
    for (const auto &[name, value] : keywords) {
        names.push_back(name.c_str());
        values.push_back(value.c_str());
    }
    names.push_back(nullptr);
    values.push_back(nullptr);

    // dbname is not expanded, or it could carry keywords that the URL's inspection never saw.
    return {PQconnectStartParams(names.data(), values.data(), 0), PQfinish};
}

PostgresClient::PostgresClient(const Keywords &keywords, Deadline &deadline)
    : connection_(start_connection(keywords))
{
    PGconn *connection = connection_.get();
    if (PQstatus(connection) == CONNECTION_BAD)
        fail();
    PQsetNoticeReceiver(connection, receive_notice, this);

    for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;
         state = PQconnectPoll(connection)) {
        if (state == PGRES_POLLING_FAILED)
            fail();
        wait_until_ready(deadline, PQsocket(connection),
                         state == PGRES_POLLING_READING ? Deadline::readable : Deadline::writable);
    }
    if (PQsetnonblocking(connection, 1) != 0)
        fail();
}

std::string PostgresClient::literal(const std::string &text) const
{
    return take_escaped(PQescapeLiteral(connection_.get(), text.data(), text.size()));
}

std::string PostgresClient::quoted_user() const
{
    const char *user = PQuser(connection_.get());
    return take_escaped(PQescapeIdentifier(connection_.get(), user, strlen(user)));
}

// A statement's rows are sent before it commits, so this reads on until the server is ready again.
Answer PostgresClient::run(const std::string &statements, Deadline &deadline)
{
    warning_[0] = '\0';
    if (!PQsendQuery(connection_.get(), statements.c_str()))
        fail();

    Answer answer;
    while (Result result = next_result(deadline)) {
        const PGresult *raw = result.get();
        if (PQresultStatus(raw) == PGRES_TUPLES_OK) {
            answer.rows.emplace_back(std::move(result));
        } else if (PQresultStatus(raw) != PGRES_COMMAND_OK) {
            answer.sqlstate = field_of(raw, PG_DIAG_SQLSTATE, "08006");
            answer.error =
                first_line(field_of(raw, PG_DIAG_MESSAGE_PRIMARY, PQresultErrorMessage(raw)));
            if (std::string_view(field_of(raw, PG_DIAG_SEVERITY_NONLOCALIZED, "")) != "ERROR")
                throw LinkError(answer.error);
        }
    }
    answer.warning = warning_;
    return answer;
}

// Called from libpq, so it must not throw.
void PostgresClient::receive_notice(void *context, const PGresult *notice) noexcept
{
    if (std::string_view(field_of(notice, PG_DIAG_SEVERITY_NONLOCALIZED, "")) != "WARNING")
        return;
    auto *client = static_cast<PostgresClient *>(context);
    snprintf(client->warning_, sizeof client->warning_, "WARNING: %s",
             field_of(notice, PG_DIAG_MESSAGE_PRIMARY, ""));
}

void PostgresClient::fail() const
{
    throw LinkError(first_line(PQerrorMessage(connection_.get())));
}

std::string PostgresClient::take_escaped(char *escaped) const
{
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(escaped, PQfreemem);
    if (escaped == nullptr)
        fail();
    return escaped;
}

Result PostgresClient::next_result(Deadline &deadline)
{
    PGconn *connection = connection_.get();
    while (PQisBusy(connection)) {
        const int unsent = PQflush(connection);
        if (unsent < 0)
            fail();
        wait_until_ready(deadline, PQsocket(connection),
                         Deadline::readable | (unsent != 0 ? Deadline::writable : 0));
        if (!PQconsumeInput(connection))
            fail();
    }
    return {PQgetResult(connection), PQclear};
}

} // namespace snowflake
