// Asking other PostgreSQL servers for their worker ids, over replication connections, all at once.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace snowflake
{

struct Question {
    std::string conninfo;
    bool is_logical;
    bool must_use_password; // as for the subscription of a role that is no superuser
};

struct Response {
    size_t question;     // its index
    std::string address; // for messages
    int process;         // that serves the connection there
    bool is_standby;

    // The texts of worker_id, datacenter_id and machine_id, or empty ones. The last two are asked
    // for only if the first is unset.
    std::array<std::string, 3> ids;
};

// Each address of each host is asked. A failure has no text, because libpq's messages can quote any
// part of a connection string. The connections stay open for as long as the inquiry exists.
class Inquiry
{
public:
    virtual ~Inquiry() = default;

    // Does what can be done without waiting. Returns false once no more responses can come.
    virtual bool advance() = 0;

    virtual const std::vector<Response> &responses() const = 0;
};

std::unique_ptr<Inquiry> begin_inquiry(const std::vector<Question> &questions,
                                       const std::string &application_name);

} // namespace snowflake
