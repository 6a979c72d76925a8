#include "snowflake/lease/coordinator.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "snowflake/lease/lease.h"

namespace snowflake
{
namespace
{

constexpr size_t max_password_bytes = 1024;

// Every role can see the problem, so it does not give the file's name. That may be the password
// itself, put into the wrong setting.
struct BadFile {
    std::string problem;
    const char *remedy;
};

[[noreturn]] void throw_unreadable()
{
    throw BadFile{std::string("could not be read: ") + strerror(errno),
                  "Name a file that the server's account can read, by a path that is absolute or "
                  "relative to the data directory."};
}

// These are PostgreSQL's rules for ssl_key_file. The case of root serves a Kubernetes secret that
// is mounted with fsGroup.
void check_is_private(const struct stat &file)
{
    if (!S_ISREG(file.st_mode))
        throw BadFile{"is not a regular file", "Name the file that holds the password."};

    constexpr const char *remedy =
        "Give the file to the server's account with permissions u=rw (0600) or less, or to root "
        "with u=rw,g=r (0640) or less.";
    const bool is_own = file.st_uid == geteuid();
    if (!is_own && file.st_uid != 0)
        throw BadFile{"belongs to another account", remedy};
    if ((file.st_mode & (S_IRWXO | (is_own ? S_IRWXG : S_IWGRP | S_IXGRP))) != 0)
        throw BadFile{"has group or world access", remedy};
}

// Editors and shells end the line, and on Windows some begin it with a byte order mark.
std::string password_in(std::string_view text)
{
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.substr(0, byte_order_mark.size()) == byte_order_mark)
        text.remove_prefix(byte_order_mark.size());
    text = text.substr(0, text.find_last_not_of("\r\n") + 1);

    constexpr const char *remedy = "Write only the password into the file, in ASCII or UTF-8.";
    if (text.empty())
        throw BadFile{"is empty", remedy};
    if (text.size() > max_password_bytes)
        throw BadFile{"is longer than " + std::to_string(max_password_bytes) + " bytes", remedy};
    if (text.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos)
        throw BadFile{"is not one line of text", remedy};
    return std::string(text);
}

std::string read_password(const std::string &path)
{
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        throw_unreadable();
    const auto close_file = [](const int *descriptor) { close(*descriptor); };
    const std::unique_ptr<const int, decltype(close_file)> closer(&file, close_file);

    struct stat status = {};
    if (fstat(file, &status) != 0)
        throw_unreadable();
    check_is_private(status);

    std::array<char, 2 * max_password_bytes> text{};
    const ssize_t size = read(file, text.data(), text.size());
    if (size < 0)
        throw_unreadable();
    return password_in({text.data(), static_cast<size_t>(size)});
}

Reply failure(std::string error, std::string remedy)
{
    return {
        Reply::Status::failed, {}, std::move(error), StoreFault::unreachable, std::move(remedy)};
}

} // namespace

// A password that works is kept, so the file and the store can be changed in either order. The
// lease outlasts a change, since only the connection is replaced.
void Coordinator::use_current_password()
{
    if (opened_ && working_file_ == lease_settings.password_file)
        return;
    working_file_.reset();

    std::string file(lease_settings.password_file);
    std::string password = file.empty() ? "" : read_password(file);
    if (!opened_ || password != options_.password) {
        options_.password = std::move(password);
        opened_.reset();
        opened_ = OpenStore::open(options_);
    }
    working_file_ = std::move(file);
}

template <typename Call>
Reply Coordinator::call(Call ask)
{
    // A reload can name another store and its password together. The lease in this store is then
    // released with the old password, for the new one must not be sent here.
    if (!opened_ || options_.url == lease_settings.coordinator) {
        if (lease_settings.refusal != nullptr)
            return failure("the value of pg_snowflake.coordinator was refused",
                           lease_settings.refusal);
        try {
            use_current_password();
        } catch (const BadFile &file) {
            return failure("pg_snowflake.coordinator_password_file " + file.problem, file.remedy);
        }
    }
    if (!opened_)
        return failure("too many open files", remedy_for_descriptors);

    Reply reply = ask(opened_->store());
    if (reply.status == Reply::Status::failed)
        working_file_.reset();
    return reply;
}

Reply Coordinator::read(const std::string &key, Deadline &deadline)
{
    return call([&](Store &store) { return store.read(key, deadline); });
}

Reply Coordinator::swap(const std::string &key, const std::optional<Record> &expected,
                        const std::string &value, Deadline &deadline)
{
    return call([&](Store &store) { return store.swap(key, expected, value, deadline); });
}

Reply Coordinator::check_space(Deadline &deadline)
{
    return call([&](Store &store) { return store.check_space(deadline); });
}

} // namespace snowflake
