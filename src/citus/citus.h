// Running on Citus. README.md has the rules.
#pragma once

#include "sequence/cluster.h"

namespace snowflake::citus
{

// Does nothing unless Citus is loaded. Call it before the hooks of bind/ are installed, so that a
// query has been served when it comes here.
void install_hooks();

// The rest are for ClusterHooks, which says what they do, and for PostgreSQL's own hooks.

// worker_ids.cpp
void check_worker_id(const Layout &layout, const WorkerGrant &grant);

// statements.cpp
void keep_draws_here(Query &query);
void note_rewrite();
void check_draw();

// coordinator.cpp
bool has_copies(Oid sequence);
void check_binder(Oid sequence);
int64 bind_copies(Oid sequence, const Binding &wanted, int64 floor);
void before_coordinators_statement(Node *statement, const char *source);
void after_coordinators_statement(Node *statement);
void trigger_created(Oid trigger);

// worker.cpp, for what Citus sends
bool lets_worker_run(Node *statement, const char *source);
void after_workers_statement(Node *statement);
void relation_dropped_on_worker(Oid relid);

} // namespace snowflake::citus
