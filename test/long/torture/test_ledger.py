"""The fault run is only as good as its audit."""

import numpy
import pytest

from ledger import Ledger


def ledger_of(*batches):
    ledger = Ledger()
    for batch in batches:
        ledger.record("ids", "east", ledger.floor("ids", "east"),
                      numpy.array(batch, ">i8").tobytes())
    return ledger


@pytest.mark.parametrize("batches, repeats, lowest", [
    ([range(1, 10), range(9, 20)], 1, 9),
    ([range(1, 100), [50]], 1, 50),
    ([range(1, 100), [10, 11], [60]], 3, 10),
    ([range(1, 10)] * 3, 18, 1),
    ([[1, 2, 2, 3]], 1, 2),
    ([[5, 4, 3], [4]], 1, 4),
    ([[2**63 - 2, 2**63 - 1], [2**63 - 1]], 1, 2**63 - 1),
])
def test_the_audit_counts_planted_repeats(batches, repeats, lowest):
    ledger = ledger_of(*batches)
    assert ledger.audit() == [("ids", sum(map(len, batches)), repeats)]
    assert ledger.lowest_repeat("ids") == lowest
    assert ledger.out_of_order


def test_runs_that_touch_or_interleave_are_no_repeats():
    assert ledger_of(range(1, 10), range(10, 20), [20, 22], [21, 23]).audit() == [("ids", 23, 0)]


def test_a_range_is_audited_like_its_ids():
    ledger = ledger_of([10**9])
    ledger.record_range("ids", "west", 1, 2 * 10**9)
    assert ledger.audit() == [("ids", 2 * 10**9 + 1, 1)] and not ledger.out_of_order
    ledger.record_range("ids", "west", 2 * 10**9 - 1, 2 * 10**9 + 1)
    assert ledger.audit() == [("ids", 2 * 10**9 + 4, 3)] and ledger.out_of_order


def test_audits_between_draws_agree_with_a_set():
    random = numpy.random.default_rng(1)
    ledger, drawn = Ledger(), []
    for _ in range(300):
        steps = random.choice([1, 1, 1, 7], random.integers(1, 50))
        batch = random.integers(20000) + steps.cumsum()
        ledger.record("ids", "east", -1, batch.astype(">i8").tobytes())
        drawn += batch.tolist()
        assert ledger.audit() == [("ids", len(drawn), len(drawn) - len(set(drawn)))]


def test_consecutive_ids_take_the_room_of_two():
    assert ledger_of(range(1000000)).size() == 16
