EXTENSION = pg_snowflake
EXTVERSION = 1.0
PG_CONFIG ?= pg_config

# PGXN wants three parts in a version, as in META.json.
DIST = $(EXTENSION)-$(EXTVERSION).0

MODULE_big = pg_snowflake
FOLDERS = core server store_access layouts snowflake segments leases remote extension
OBJS = $(patsubst %.cpp,%.o,$(wildcard $(FOLDERS:%=src/%/*.cpp)))

# The install script, in the order in which its parts depend on each other.
SQL_PARTS = $(patsubst %,src/sql/%.sql,layout snowflake segment remote status \
	adopt_catalog adopt_blockers adopt_statements adopt)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

REGRESS = setup $(filter-out setup teardown,$(sort $(basename $(notdir $(wildcard sql/*.sql))))) teardown
ISOLATION = $(basename $(notdir $(wildcard test/isolation/specs/*.spec)))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=$(EXTENSION)

PG_CPPFLAGS = -Isrc
PG_CXXFLAGS = -std=c++17 -fvisibility=hidden -fno-plt -Wextra -Wno-unused-parameter \
	-Wno-register -MMD -MP $(WERROR) $(COPT)
SHLIB_LINK = -lstdc++
EXTRA_CLEAN = build $(wildcard src/*/*.d) $(DIST).zip

# The bitcode step would ignore PG_CXXFLAGS.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include src/stores/stores.mk
include test/core/tests.mk
-include $(wildcard src/*/*.d)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@

# This file changes only with PostgreSQL's version, and then everything is rebuilt.
$(OBJS) $(STORES_OBJS) $(STORES_ENTRY_OBJS) $(STORE_TEST_OBJS): build/postgres.version
build/postgres.version: check-postgres-version
	@$(MKDIR_P) build
	@echo '$(VERSION)' | cmp -s - $@ || echo '$(VERSION)' > $@

dist:
	git archive --prefix=$(DIST)/ --output=$(DIST).zip HEAD

.PHONY: check-postgres-version dist
