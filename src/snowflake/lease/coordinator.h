// The store that grants leases, with the password from pg_snowflake.coordinator_password_file.
#pragma once

#include "stores/access.h"

namespace snowflake
{

// Only for use within without_postgres(). A call fails, with a remedy, while the URL is refused or
// the password's file is unusable.
class Coordinator final : public Store
{
public:
    Coordinator(std::string url, bool allow_unsafe)
        : options_{std::move(url), "", "", false, allow_unsafe}
    {
    }

    Reply read(const std::string &key, Deadline &deadline) override;
    Reply swap(const std::string &key, const std::optional<Record> &expected,
               const std::string &value, Deadline &deadline) override;
    Reply check_space(Deadline &deadline) override;

private:
    template <typename Call>
    Reply call(Call ask);
    void use_current_password();

    StoreOptions options_;
    std::unique_ptr<OpenStore> opened_;

    // The file that the password came from, unless a call has failed since.
    std::optional<std::string> working_file_;
};

} // namespace snowflake
