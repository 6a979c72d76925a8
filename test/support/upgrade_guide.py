"""The commands of the manual's upgrade, and the refusal before its restart."""

import pytest
from psycopg import errors

from manual import code_blocks

GUIDE = "docs/upgrading.md#upgrading"


def block(language, words):
    """The guide's one block of this language that has these words."""
    [found] = [text for text in code_blocks(GUIDE, language) if words in text]
    return found


def commands(words):
    """A block as a shell script, for a caller that has the rights and may have no sudo."""
    return 'sudo() { "$@"; }\n' + block("sh", words)


def assert_asks_for_restart(connection, statement, message):
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=message) as raised:
        connection.execute(statement)
    assert raised.value.diag.message_hint.startswith("Restart the server")
