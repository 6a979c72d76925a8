#include "segment/remote/attachment.h"

#include "core/store.h"

namespace snowflake
{
namespace
{

void check_key(const char *key)
{
    const size_t length = strlen(key);
    const bool is_plain =
        std::string_view{key}.find_first_not_of(key_characters) == std::string_view::npos;
    if (length == 0 || length > max_key_length || !is_plain || key[0] == '.')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                length > max_key_length ? errmsg("the key is too long")
                                        : errmsg("invalid key \"%s\"", key),
                errdetail("A key has 1 to %zu characters, each of A-Z, a-z, 0-9, \"_\", \"-\" or "
                          "\".\", and does not begin with \".\".",
                          max_key_length));
}

} // namespace

ServerProblems describe_attachment(Oid owner, const char *key, ArrayType *servers, int64 stripe,
                                   Attachment &attachment)
{
    check_key(key);
    if (stripe < 1 || stripe > max_stripe)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("stripe must be 1 to %lld, not %lld", static_cast<long long>(max_stripe),
                       static_cast<long long>(stripe)));

    const int count = ArrayGetNItems(ARR_NDIM(servers), ARR_DIMS(servers));
    if (count < 1 || count > max_stores)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("servers must name 1 to %d servers, not %d", max_stores, count));
    if (array_contains_nulls(servers))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("servers must not contain null"));

    strlcpy(attachment.key, key, sizeof attachment.key);
    attachment.stripe = stripe;
    attachment.store_count = count;
    ServerProblems problems{};
    const auto *names = reinterpret_cast<const NameData *>(ARR_DATA_PTR(servers));
    for (int index = 0; index < count; ++index) {
        const char *name = NameStr(names[index]);
        if (std::any_of(names, names + index,
                        [name](const NameData &other) { return strcmp(other.data, name) == 0; }))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("server \"%s\" is named twice", name));
        problems[index] = look_up_store(name, owner, attachment.stores[index]);
    }
    return problems;
}

} // namespace snowflake
