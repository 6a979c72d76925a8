// Finding the extension's own objects.
//
// The database's owner can rename the schema that the extension was installed in, and give its
// name to another. So nothing here goes by a schema's name.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// InvalidOid if this database does not have the extension.
Oid own_extension();

// Whether an object belongs to the extension.
bool is_own_object(Oid catalog, Oid object);

// Whether the current role may call the function `name`() of the install schema. Every role can
// call our internal functions, so one that shows privileged data asks this about its public
// counterpart.
bool may_call_own_function(const char *name);

// The schema that the extension was installed in.
Oid install_schema();

// A relation of the extension in `schema`.
Oid extension_relation(Oid schema, const char *name);

// One of the extension's relations whose contents pg_dump includes. This finds it in any schema,
// because releases differ in where they keep it.
Oid dumped_relation(const char *name);

} // namespace snowflake
