# The core's tests need no PostgreSQL. build/core_tests runs them all under ASan and UBSan, and
# build/thread_tests runs those with threads under TSan. The targets build/fuzz_* need clang.

CORE_TEST_SOURCES = $(wildcard src/core/*.cpp test/unit/core/*_test.cpp)
CORE_TEST_FLAGS = -std=c++17 -O1 -g1 -Wall -Wextra $(WERROR) -Isrc -pthread
ADDRESS_FLAGS = -fsanitize=address,undefined -fno-sanitize-recover=all

# Arguments: the program's name, its extra flags, its sources.
define core_test_program
build/$(1).objects/%.o: %.cpp
	@$$(MKDIR_P) $$(@D)
	$$(CXX) $$(CORE_TEST_FLAGS) $(2) -MMD -MP -c -o $$@ $$<

build/$(1): $(patsubst %.cpp,build/$(1).objects/%.o,$(3))
	$$(CXX) $$(CORE_TEST_FLAGS) $(2) -o $$@ $$^ -lgtest_main -lgtest

-include $(wildcard build/$(1).objects/src/core/*.d build/$(1).objects/test/unit/core/*.d)
endef

$(eval $(call core_test_program,core_tests,$$(ADDRESS_FLAGS),$(CORE_TEST_SOURCES)))
$(eval $(call core_test_program,thread_tests,-fsanitize=thread,\
	$(wildcard src/core/*.cpp) test/unit/core/threads_test.cpp))

# Optimizing GoogleTest's macros costs the build far more time than it saves the run.
build/core_tests.objects/test/%.o: CORE_TEST_FLAGS += -O0

FUZZERS = $(patsubst test/unit/core/%.cpp,build/%,$(wildcard test/unit/core/fuzz_*.cpp))
FUZZ_CXX = clang++ $(CORE_TEST_FLAGS) $(ADDRESS_FLAGS) -fsanitize=fuzzer
fuzz_objects = $(patsubst %.cpp,build/fuzz.objects/%.o,$(1))

build/fuzz.objects/%.o: %.cpp
	@$(MKDIR_P) $(@D)
	$(FUZZ_CXX) $(FUZZ_CPPFLAGS) -MMD -MP -c -o $@ $<

$(FUZZERS): build/%: $(call fuzz_objects,test/unit/core/%.cpp $(wildcard src/core/*.cpp))
	$(FUZZ_CXX) -o $@ $^ $(FUZZ_LIBS)

# The other adapters leave their URLs to url.cpp.
build/fuzz_urls: $(call fuzz_objects,$(wildcard src/stores/adapters/postgresql*.cpp) \
	$(patsubst %,src/stores/adapters/%.cpp,addresses failover one_store schemes url))
build/fuzz_urls: FUZZ_CPPFLAGS = -DWITH_STORE_postgresql -I$(libpq_srcdir)
build/fuzz_urls: FUZZ_LIBS = $(libpq)

-include $(wildcard build/fuzz.objects/*/*/*.d build/fuzz.objects/*/*/*/*.d)
