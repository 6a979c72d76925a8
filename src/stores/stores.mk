# The module pg_snowflake_stores. The client libraries are linked here and not into pg_snowflake,
# so a server that uses no remote store never loads them.
#
# Each adapter whose headers are installed is built. STORES="postgresql redis" chooses instead.

ALL_STORES = postgresql etcd zookeeper redis

STORE_HEADERS_postgresql = libpq-fe.h
STORE_HEADERS_etcd = curl/curl.h nlohmann/json_fwd.hpp
STORE_HEADERS_zookeeper = zookeeper/zookeeper.h openssl/ssl.h
STORE_HEADERS_redis = hiredis/hiredis.h openssl/ssl.h

STORE_LIBS_postgresql = $(libpq) -pthread
STORE_LIBS_etcd = -lcurl
STORE_LIBS_zookeeper = -lzookeeper_st -lssl -lcrypto
STORE_LIBS_redis = -lhiredis -lssl -lcrypto

ifeq ($(origin STORES),undefined)
STORES := $(foreach store,$(ALL_STORES),$(shell \
	$(CXX) $(CPPFLAGS) -I$(libpq_srcdir) $(addprefix -include ,$(STORE_HEADERS_$(store))) \
	-E -x c++ /dev/null >/dev/null 2>&1 && echo $(store)))
endif
ifneq ($(filter-out $(ALL_STORES),$(STORES)),)
$(error STORES may name only: $(ALL_STORES))
endif

STORES_LEFT_OUT = $(wildcard $(patsubst %,src/stores/adapters/%*.cpp,$(filter-out $(STORES),$(ALL_STORES)))) \
	$(if $(filter zookeeper redis,$(STORES)),,src/stores/adapters/tls_tunnel.cpp)
STORES_OBJS = $(patsubst %.cpp,%.o,$(filter-out $(STORES_LEFT_OUT),$(wildcard src/stores/adapters/*.cpp))) \
	src/core/store.o
STORES_LIBS = $(foreach store,$(STORES),$(STORE_LIBS_$(store)))
STORES_MODULE = pg_snowflake_stores-$(EXTVERSION).so

src/stores/adapters/postgresql%o: override CPPFLAGS += -I$(libpq_srcdir)
src/stores/adapters/schemes.o: override CPPFLAGS += $(addprefix -DWITH_STORE_,$(STORES))

# This file changes only with the choice of adapters, and then their table is rebuilt.
src/stores/adapters/schemes.o: build/stores.list
build/stores.list: check-stores-list
	@$(MKDIR_P) build
	@echo '$(STORES)' | cmp -s - $@ || echo '$(STORES)' > $@

$(STORES_MODULE): $(STORES_OBJS)
	$(CXX) $(CXXFLAGS) -shared -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL) $(STORES_LIBS)

all: $(STORES_MODULE)
# The library needs the module, so that is installed first.
install-lib-shared: install-stores
uninstall: uninstall-stores
clean: clean-stores

.PHONY: check-stores-list install-stores uninstall-stores clean-stores

install-stores: $(STORES_MODULE) installdirs
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/$(STORES_MODULE)'

uninstall-stores:
	rm -f '$(DESTDIR)$(pkglibdir)/$(STORES_MODULE)'

clean-stores:
	rm -f $(STORES_MODULE) src/stores/adapters/*.[od]

include test/unit/stores/tests.mk
