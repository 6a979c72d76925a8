# The install script, and an update script from each earlier release. README.md has the rules.
# Include this file before PGXS, which reads DATA_built.

# The parts of the install script, in the order in which they depend on each other.
SQL_PARTS = $(patsubst %,src/%.sql,pg/names pg/calendar citus/catalog \
	$(addprefix sequence/,objects.once keys/columns keys/partitions takeover) \
	$(addprefix snowflake/,layout_shell.once layout_type objects.once layouts snowflake) \
	$(addprefix segment/,objects.once segment) \
	$(addprefix segment/remote/,remote objects.once attachments) segment/status \
	$(addprefix bind/,last_value replacements bind) \
	$(addprefix tools/,calls statements keys) \
	$(addprefix tools/widening/,records.once columns properties rights definitions dependents) \
	$(addprefix tools/widening/,materialized statements bodies blockers lookalikes findings) \
	$(addprefix tools/widening/,warnings widen) tools/online/online tools/hypertables \
	$(addprefix bind/,ddl bind_all synchronization) \
	$(addprefix tools/adoption/,statements blockers adopt) citus/tools \
	$(addprefix tools/partitions/,records.once properties retention partitions) \
	$(addprefix doctor/,remedies server copies stores privileges keys doctor) citus/doctor \
	$(addprefix extension/,settings old_dumps grants.once grants))

UPDATES = src/extension/updates
OLD_RELEASES := $(shell ls $(UPDATES) | sed -n 's/^from-\(.*\)\.sql$$/\1/p' | sort -t. -k1,1n -k2,2n)

# $(call words_from,b,a b c) is "b c".
words_from = $(if $(filter $1,$(firstword $2)),$2,$(call words_from,$1,$(wordlist 2,$(words $2),$2)))

INSTALL_SQL = $(EXTENSION)--$(EXTVERSION).sql
UPDATE_SQL = $(OLD_RELEASES:%=$(EXTENSION)--%--$(EXTVERSION).sql)
DATA_built = $(INSTALL_SQL) $(UPDATE_SQL)
.DEFAULT_GOAL = all

$(DATA_built): src/extension/prologue.sql $(SQL_PARTS) src/extension/scripts.mk

$(INSTALL_SQL):
	cat src/extension/prologue.sql $(SQL_PARTS) > $@

$(UPDATE_SQL): $(EXTENSION)--%--$(EXTVERSION).sql: $(wildcard $(UPDATES)/*.sql)
	cat src/extension/prologue.sql $(UPDATES)/locks.sql \
		$(patsubst %,$(UPDATES)/from-%.sql,$(call words_from,$*,$(OLD_RELEASES))) \
		$(filter-out %.once.sql,$(SQL_PARTS)) > $@
