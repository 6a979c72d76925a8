// Defining the settings that hold for the whole server. They change on reload only.
//
// Except for text, a setting's default is the value that its variable has when it is defined.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

void define_integer_setting(const char *name, const char *description, int &variable, int min,
                            int max, int flags = 0);
void define_boolean_setting(const char *name, const char *description, bool &variable);
void define_enum_setting(const char *name, const char *description, int &variable,
                         const config_enum_entry *values);
void define_text_setting(const char *name, const char *description, char *&variable,
                         const char *default_text, GucStringCheckHook check,
                         GucStringAssignHook assign, int flags = 0);

// Reads the configuration again if this process has had a SIGHUP.
void reload_settings_if_asked();

// Raises an error if this connection lacks the server's value of a setting, because a value of its
// own has displaced it. settings.cpp explains how that happens.
void require_server_settings();

// Whether that has ever happened in this connection. A reload is no sure cure, because it does not
// bring back a value from the server's command line.
bool had_displaced_setting();

} // namespace snowflake
