"""The soak run's accounting finds what it is there to find."""

from tally import GRACE, SEGMENTS, SNOWFLAKES, Draw, Episode, Tally


def test_repeats_are_counted_across_servers_and_disorder_within_one():
    tally = Tally()
    tally.record(Draw(SEGMENTS, 0, 0, 0), [1, 5, 3, 4, 6])
    tally.record(Draw(SEGMENTS, 1, 0, 0), [2, 5])
    tally.record(Draw(SNOWFLAKES, 0, 0, 0), [1])
    assert tally.repeats() == [(SEGMENTS, 5)]
    assert [value for _, value, _ in tally.not_risen] == [3, 4]


def test_an_outage_excuses_only_its_own_spaces_errors_and_time():
    tally = Tally()
    tally.episodes = [
        Episode("one", 10, 20, (SNOWFLAKES,)),
        Episode("all", 50, 60, (SEGMENTS, SNOWFLAKES), is_total=True),
    ]
    early = Draw(SNOWFLAKES, 0, 8, 9, "no lease", "55000")
    leaseless = Draw(SNOWFLAKES, 0, 9, 14, "no lease", "55000")
    with_second_store = Draw(SEGMENTS, 0, 12, 14, "no store", "HV00N")
    crashed = Draw(SEGMENTS, 0, 55, 55, "connection lost")
    in_grace = Draw(SEGMENTS, 0, 59 + GRACE, 64 + GRACE, "no store", "HV00N")
    late = Draw(SEGMENTS, 0, 61 + GRACE, 62 + GRACE, "no store", "HV00N")
    for draw in early, leaseless, with_second_store, crashed, in_grace, late:
        tally.record(draw)
    assert tally.failures() == ([early, with_second_store, crashed, late], [in_grace], [leaseless])
    assert tally.longest_stall(SEGMENTS) == with_second_store
    assert tally.circumstances(with_second_store) == "2.0 s into one"
    assert tally.circumstances(late) == f"{GRACE + 1:.1f} s after all"
