#include "segment/remote/foreign_server.h"

#include "core/text.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

bool is_named(const DefElem *option, const char *name)
{
    return strcmp(option->defname, name) == 0;
}

template <size_t size>
ServerProblem copy_option(DefElem *option, char (&field)[size])
{
    if (strlcpy(field, defGetString(option), size) < size)
        return {};
    return {ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            psprintf("option \"%s\" is longer than %zu bytes", option->defname, size - 1)};
}

ServerProblem copy_option(DefElem *option, bool &field)
{
    const std::string_view text = trim(defGetString(option));
    if (parse_bool(pnstrdup(text.data(), text.size()), &field))
        return {};
    // The value is not quoted, since it may be a password under the wrong name.
    return {ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE,
            psprintf("option \"%s\" must be true or false", option->defname)};
}

// `catalog` says what kind of object the option belongs to.
ServerProblem apply_option(DefElem *option, Oid catalog, StoreAddress &address)
{
    const bool server = catalog == ForeignServerRelationId;
    const bool mapping = catalog == UserMappingRelationId;
    if (server && is_named(option, "url"))
        return copy_option(option, address.url);
    if (server && is_named(option, "allow_unsafe"))
        return copy_option(option, address.allow_unsafe);
    if (mapping && is_named(option, "user"))
        return copy_option(option, address.user);
    if (mapping && is_named(option, "password"))
        return copy_option(option, address.password);
    if (mapping && is_named(option, "password_required"))
        return copy_option(option, address.require_password);
    const int shown = pg_mbcliplen(option->defname, NAMEDATALEN - 1, NAMEDATALEN - 1);
    return {ERRCODE_FDW_INVALID_OPTION_NAME,
            psprintf("invalid option \"%.*s\"", shown, option->defname), nullptr,
            "A server takes url and allow_unsafe. A user mapping takes user, password and "
            "password_required."};
}

ServerProblem apply_options(List *options, Oid catalog, StoreAddress &address)
{
    ServerProblem problem;
    for (int index = 0; index < list_length(options) && !problem; ++index)
        problem = apply_option(list_nth_node(DefElem, options, index), catalog, address);
    return problem;
}

ServerProblem check_url(const char *text)
{
    if (text[0] == '\0')
        return {ERRCODE_FDW_OPTION_NAME_NOT_FOUND, "option \"url\" is required"};

    const UrlReport url = report_on_url(text);
    if (url.has_password)
        return {ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE, "option \"url\" must not contain a password",
                "Every role can read the options of a server.",
                "Put the password in a user mapping."};
    if (url.problem != nullptr)
        return {ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE, "invalid value for option \"url\"",
                url.problem};
    if (url.names_files && !superuser())
        return {ERRCODE_INSUFFICIENT_PRIVILEGE,
                "only a superuser may name files in option \"url\""};
    return {};
}

bool has_user_mapping(Oid role, Oid server)
{
    return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
                                 ObjectIdGetDatum(server));
}

// A foreign server's owner chooses its URL, and so could collect the passwords that are sent there.
// A role's password is therefore used only if that owner has the role's privileges anyway.
ServerProblem check_owner_may_read(const ForeignServer *server, Oid role)
{
    if (has_privs_of_role(server->owner, role))
        return {};
    return {ERRCODE_INSUFFICIENT_PRIVILEGE,
            psprintf("cannot use the password of role \"%s\" for server \"%s\"",
                     GetUserNameFromId(role, false), server->servername),
            "The server's owner may not read it, but could change the URL that it is sent to.",
            "Give the server to that role or to a superuser, or replace that role's mapping by "
            "one for PUBLIC."};
}

ServerProblem read_options(const char *server_name, Oid role, StoreAddress &address)
{
    const ForeignServer *server = GetForeignServerByName(server_name, true);
    if (server == nullptr)
        return {ERRCODE_UNDEFINED_OBJECT, psprintf("server \"%s\" does not exist", server_name),
                nullptr, "If it was dropped or renamed, give a foreign server that name again."};
    if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "segment_store") != 0)
        return {
            ERRCODE_WRONG_OBJECT_TYPE,
            psprintf("server \"%s\" does not belong to the wrapper segment_store", server_name)};

    // Without a password, a store could take the connection for the operating system's user.
    address.require_password = true;
    ServerProblem problem = apply_options(server->options, ForeignServerRelationId, address);
    const bool has_own_mapping = has_user_mapping(role, server->serverid);
    if (!problem && (has_own_mapping || has_user_mapping(InvalidOid, server->serverid)))
        problem = apply_options(GetUserMapping(role, server->serverid)->options,
                                UserMappingRelationId, address);
    if (!problem && has_own_mapping && address.password[0] != '\0')
        problem = check_owner_may_read(server, role);
    if (superuser_arg(role) && superuser_arg(server->owner))
        address.require_password = false;
    return problem;
}

void validate_options(List *options, Oid catalog)
{
    StoreAddress address{};
    address.require_password = true;
    apply_options(options, catalog, address).report(ERROR);

    if (catalog == ForeignServerRelationId)
        check_url(address.url).report(ERROR);
    if (!address.require_password && !superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser may turn off option \"password_required\""),
                errhidestmt(true), errhidecontext(true));
}

} // namespace

StoreId StoreAddress::id() const
{
    uint64 hash = (require_password ? 2 : 0) + (allow_unsafe ? 1 : 0);
    for (const char *text : {url, user, password})
        hash = hash_bytes_extended(reinterpret_cast<const unsigned char *>(text),
                                   static_cast<int>(strlen(text)), hash);
    return std::max(hash, coordinator_id + 1);
}

void ServerProblem::report(int level) const
{
    if (*this)
        ereport(level, errcode(sqlstate), errmsg("%s", message),
                detail != nullptr ? errdetail("%s", detail) : 0,
                hint != nullptr ? errhint("%s", hint) : 0, errhidestmt(true), errhidecontext(true));
}

ServerProblem look_up_store(const char *server_name, Oid role, StoreAddress &address)
{
    address = {};
    const ServerProblem problem = read_options(server_name, role, address);
    if (problem)
        address = {};
    namestrcpy(&address.server, server_name);
    return problem;
}

bool has_server_option(const char *server_name, const char *option)
{
    const ForeignServer *server = GetForeignServerByName(server_name, true);
    for (int index = 0; server != nullptr && index < list_length(server->options); ++index) {
        if (is_named(list_nth_node(DefElem, server->options, index), option))
            return true;
    }
    return false;
}

SQL_FUNCTION(segment_store_validator)
{
    validate_options(untransformRelOptions(PG_GETARG_DATUM(0)), PG_GETARG_OID(1));
    PG_RETURN_VOID();
}

} // namespace snowflake
