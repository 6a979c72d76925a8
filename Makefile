EXTENSION = pg_snowflake
EXTVERSION = 1.2
PG_CONFIG ?= pg_config

# PGXN wants three parts in a version, as in META.json.
DIST = $(EXTENSION)-$(EXTVERSION).0

MODULE_big = pg_snowflake
FOLDERS = core pg sequence sequence/keys stores snowflake snowflake/lease segment segment/remote \
	bind citus tools tools/widening tools/online doctor extension
OBJS = $(patsubst %.cpp,%.o,$(wildcard $(FOLDERS:%=src/%/*.cpp)))

include src/extension/scripts.mk

REGRESS = setup $(filter-out setup teardown,$(sort $(basename $(notdir $(wildcard sql/*.sql))))) teardown
ISOLATION = $(basename $(notdir $(wildcard test/cluster/isolation/specs/*.spec)))
ISOLATION_OPTS = --inputdir=test/cluster/isolation --load-extension=$(EXTENSION)

PG_CPPFLAGS = -Isrc -DRELEASE='"$(EXTVERSION)"'
PG_CXXFLAGS = -std=c++17 -fvisibility=hidden -fno-plt -Wextra -Wno-unused-parameter \
	-Wno-register -MMD -MP $(WERROR) $(COPT)
SHLIB_LINK = -lstdc++
EXTRA_CLEAN = build $(wildcard src/*/*.d src/*/*/*.d) $(DIST).zip

# PGXS would compile the bitcode for JIT without PG_CXXFLAGS.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
include src/stores/stores.mk
include test/unit/core/tests.mk
-include $(wildcard src/*/*.d src/*/*/*.d build/*.d)

# A backend has one thread, and the guard of a static would cost a new one a page fault in libstdc++.
$(filter-out src/core/%,$(OBJS)) build/precompiled.h.gch: private override CXXFLAGS += \
	-fno-threadsafe-statics

# All files outside the core begin with the same headers. Unless those are precompiled, they take
# most of the compile time.
$(filter-out src/core/%,$(OBJS)): build/precompiled.h.gch
$(filter-out src/core/%,$(OBJS)): private override CXXFLAGS += -include build/precompiled.h
build/precompiled.h.gch: build/postgres.version
	echo '#include "pg/compat.h"' > $(basename $@)
	$(CXX) $(CXXFLAGS) $(CPPFLAGS) -x c++-header -o $@ $(basename $@)

# A running server can load a library at any moment, so a new one is put in place by a rename.
INSTALL_SHLIB := $(SHELL) scripts/install-library $(INSTALL_SHLIB)

# This file changes only with PostgreSQL's version or ours, and then everything is rebuilt.
$(OBJS) $(STORES_OBJS) $(STORE_TEST_OBJS): build/postgres.version
build/postgres.version: check-postgres-version
	@$(MKDIR_P) build
	@echo '$(VERSION) $(EXTVERSION)' | cmp -s - $@ || echo '$(VERSION) $(EXTVERSION)' > $@

dist:
	git archive --prefix=$(DIST)/ --output=$(DIST).zip HEAD

.PHONY: check-postgres-version dist
