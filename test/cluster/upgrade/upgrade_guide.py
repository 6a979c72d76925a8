"""The commands and examples of the upgrade guide."""

from manual import code_blocks, example

GUIDE = "docs/guides/upgrading.md"


def block(language, words):
    """The guide's one block of this language that has these words."""
    [found] = [text for text in code_blocks(GUIDE, language) if words in text]
    return found


def commands(words):
    """A block as a shell script, for a caller that has the rights and may have no sudo."""
    return 'sudo() { "$@"; }\n' + block("sh", words)


def finish_without_a_restart(server, traffic):
    """All that the guide says after the new files are installed."""
    example(GUIDE, "pg_available_extensions").check(server)
    example(GUIDE, "is_preloaded").check(server)
    traffic.go_on()
    traffic.replace_connections()
    example(GUIDE, "pg_snowflake prefetch").check(server)
    traffic.go_on()
    example(GUIDE, "ALTER EXTENSION").check(server)
    traffic.go_on()
