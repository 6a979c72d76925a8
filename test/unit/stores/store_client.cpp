// Keeps one Store open and calls it on request, so that a test can inject faults between calls.
// Each line of input and output is a JSON object. The first input holds the StoreOptions.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

#include <nlohmann/json.hpp>

#include "poll_deadline.h"
#include "stores/adapters/adapters.h"

using namespace snowflake;
using Json = nlohmann::json;

namespace
{

// What the adapters did that would harm a PostgreSQL process.
int sleeps_outside_deadline = 0;
int threads = 0;
int reseedings = 0;

bool in_deadline_wait = false;

class WatchedDeadline final : public PollDeadline
{
public:
    using PollDeadline::PollDeadline;

    int wait(int socket, int events, std::chrono::milliseconds limit) override
    {
        in_deadline_wait = true;
        const int ready = PollDeadline::wait(socket, events, limit);
        in_deadline_wait = false;
        return ready;
    }
};

template <typename Function>
Function *from_libc(const char *name)
{
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

Reply call(Store &store, const Json &request)
{
    WatchedDeadline deadline(std::chrono::milliseconds(request.at("milliseconds").get<int>()));
    if (request.at("call") == "read")
        return store.read(request.at("key"), deadline);

    if (request.at("call") == "check_space")
        return store.check_space(deadline);

    std::optional<Record> expected;
    if (const Json &record = request.at("expected"); !record.is_null())
        expected = Record{record.at("value"), record.at("version")};
    return store.swap(request.at("key"), expected, request.at("value"), deadline);
}

Json describe(const Reply &reply)
{
    Json record;
    if (reply.record)
        record = {{"value", reply.record->value}, {"version", reply.record->version}};
    return {{"status", reply.status == Reply::Status::ok         ? "ok"
                       : reply.status == Reply::Status::conflict ? "conflict"
                                                                 : "failed"},
            {"record", record},
            {"error", reply.error},
            {"remedy", reply.remedy},
            {"unsafe", reply.fault == StoreFault::unsafe},
            {"harm",
             {{"sleeps_outside_deadline", sleeps_outside_deadline},
              {"threads", threads},
              {"reseedings", reseedings}}}};
}

} // namespace

// These stand in front of libc for the client libraries too.
#pragma GCC visibility push(default)
extern "C" int poll(pollfd *sockets, nfds_t count, int timeout)
{
    const auto libc_poll = from_libc<int(pollfd *, nfds_t, int)>("poll");
    if (timeout != 0 && !in_deadline_wait && gettid() == getpid() &&
        libc_poll(sockets, count, 0) == 0)
        sleeps_outside_deadline++;
    return libc_poll(sockets, count, timeout);
}

extern "C" int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*run)(void *), void *argument) noexcept
{
    threads++;
    return from_libc<int(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *)>(
        "pthread_create")(thread, attributes, run, argument);
}

extern "C" int getaddrinfo(const char *host, const char *port, const addrinfo *hints,
                           addrinfo **list)
{
    const auto resolve =
        from_libc<int(const char *, const char *, const addrinfo *, addrinfo **)>("getaddrinfo");
    // The name server of "once.test" falls silent after its first answer.
    if (host != nullptr && std::string_view(host) == "once.test") {
        static bool has_answered = false;
        if (!std::exchange(has_answered, true))
            return resolve("127.0.0.1", port, hints, list);
        sleep(2);
        return EAI_AGAIN;
    }
    if (host == nullptr || std::string_view(host) != "store.test")
        return resolve(host, port, hints, list);
    const int status = resolve("127.0.0.2", port, hints, list);
    return status != 0 ? status : resolve("127.0.0.1", port, hints, &(*list)->ai_next);
}

extern "C" void srandom(unsigned) noexcept
{
    reseedings++;
}
#pragma GCC visibility pop

int main()
try {
    signal(SIGPIPE, SIG_IGN);
    std::string line;
    std::getline(std::cin, line);
    const Json options = Json::parse(line);
    const auto store = open_store(
        {options.at("url"), options.value("user", ""), options.value("password", ""),
         options.value("require_password", false), options.value("allow_unsafe", false)});
    while (std::getline(std::cin, line))
        std::cout << describe(call(*store, Json::parse(line))) << std::endl;
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
