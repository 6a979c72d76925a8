#include "remote/foreign_server.h"

#include "store_access/store_call.h"

extern "C" {
#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

bool is_named(const DefElem *option, const char *name)
{
    return strcmp(option->defname, name) == 0;
}

template <size_t size>
void copy_option(DefElem *option, char (&field)[size])
{
    if (strlcpy(field, defGetString(option), size) >= size)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("option \"%s\" is longer than %zu bytes", option->defname, size - 1),
                errhidestmt(true));
}

bool boolean_option(DefElem *option)
{
    bool value = false;
    if (!parse_bool(defGetString(option), &value))
        ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
                errmsg("option \"%s\" must be true or false, not \"%s\"", option->defname,
                       defGetString(option)),
                errhidestmt(true));
    return value;
}

// `catalog` says what kind of object the options belong to. Errors keep the statement out of the
// log, since it may hold a password.
void apply_options(List *options, Oid catalog, StoreAddress &address)
{
    const bool server = catalog == ForeignServerRelationId;
    const bool mapping = catalog == UserMappingRelationId;
    for (int index = 0; index < list_length(options); ++index) {
        auto *option = list_nth_node(DefElem, options, index);
        if (server && is_named(option, "url"))
            copy_option(option, address.url);
        else if (server && is_named(option, "allow_unsafe"))
            address.allow_unsafe = boolean_option(option);
        else if (mapping && is_named(option, "user"))
            copy_option(option, address.user);
        else if (mapping && is_named(option, "password"))
            copy_option(option, address.password);
        else if (mapping && is_named(option, "password_required"))
            address.require_password = boolean_option(option);
        else
            ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
                    errmsg("invalid option \"%s\"", option->defname),
                    errhint("A server takes url and allow_unsafe. A user mapping takes user, "
                            "password and password_required."),
                    errhidestmt(true));
    }
}

void check_url(const char *text)
{
    if (text[0] == '\0')
        ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
                errmsg("option \"url\" is required"));

    const UrlReport url = report_on_url(text);
    if (url.problem != nullptr)
        ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
                errmsg("invalid value for option \"url\""), errdetail("%s", url.problem),
                errhidestmt(true));
    if (url.has_password)
        ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
                errmsg("option \"url\" must not contain a password"),
                errdetail("Every role can read the options of a server."),
                errhint("Put the password in a user mapping."), errhidestmt(true));
    if (url.names_files && !superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser may name files in option \"url\""));
}

bool has_user_mapping(Oid role, Oid server)
{
    return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
                                 ObjectIdGetDatum(server));
}

// A server's owner chooses its URL, and so could collect the passwords that are sent there.
void check_owner_may_read(const ForeignServer *server, Oid role)
{
    if (!has_privs_of_role(server->owner, role))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("cannot use the password of role \"%s\" for server \"%s\"",
                       GetUserNameFromId(role, false), server->servername),
                errdetail("The server's owner may not read it, but could change the URL that it "
                          "is sent to."),
                errhint("Give the server to that role or to a superuser, or use a mapping for "
                        "PUBLIC."));
}

} // namespace

void look_up_store(const char *server_name, Oid role, StoreAddress &address)
{
    const ForeignServer *server = GetForeignServerByName(server_name, false);
    if (strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "segment_store") != 0)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("server \"%s\" does not belong to the wrapper segment_store", server_name));

    // Without a password, a store could take the connection for the operating system's user.
    address = {};
    address.require_password = true;
    namestrcpy(&address.server, server_name);
    apply_options(server->options, ForeignServerRelationId, address);
    const bool has_own_mapping = has_user_mapping(role, server->serverid);
    if (has_own_mapping || has_user_mapping(InvalidOid, server->serverid))
        apply_options(GetUserMapping(role, server->serverid)->options, UserMappingRelationId,
                      address);
    if (has_own_mapping && address.password[0] != '\0')
        check_owner_may_read(server, role);
    if (superuser_arg(role) && superuser_arg(server->owner))
        address.require_password = false;
}

} // namespace snowflake

SQL_FUNCTION(segment_store_validator)
{
    using namespace snowflake;

    const Oid catalog = PG_GETARG_OID(1);
    StoreAddress address{};
    address.require_password = true;
    apply_options(untransformRelOptions(PG_GETARG_DATUM(0)), catalog, address);

    if (catalog == ForeignServerRelationId)
        check_url(address.url);
    if (!address.require_password && !superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a superuser may turn off option \"password_required\""),
                errhidestmt(true));
    PG_RETURN_VOID();
}
