# build/store_tests checks URLs, and the contract of the store that PG_SNOWFLAKE_STORE_URL names.
# test_store_adapters.py runs it against real services, and injects faults while it
# drives build/store_client. Both want every adapter.

STORE_TEST_OBJS = $(patsubst %.cpp,%.o,$(wildcard test/unit/stores/*_test.cpp))
$(STORE_TEST_OBJS): private override CXXFLAGS += -O0

build/store_tests: $(STORE_TEST_OBJS) $(STORES_OBJS) build/store_client
	$(CXX) $(CXXFLAGS) -o $@ $(filter %.o,$^) $(LDFLAGS) $(STORES_LIBS) \
		-lgtest_main -lgtest -pthread

build/store_client: test/unit/stores/store_client.o $(STORES_OBJS)
	@$(MKDIR_P) build
	$(CXX) $(CXXFLAGS) -o $@ $^ $(LDFLAGS) $(STORES_LIBS)

clean: clean-store-tests

.PHONY: clean-store-tests
clean-store-tests:
	rm -f test/unit/stores/*.[od]

-include $(wildcard test/unit/stores/*.d)
