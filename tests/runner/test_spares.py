from flowctl.runner.hosts.spares import Spares


def restocked(spares, moment):
    """Take one, and return how many are then made."""
    spares.take(moment)
    made = spares.lacking
    spares.ready.extend(range(made))
    return made


def test_a_slow_pace_keeps_one():
    spares = Spares()
    assert [restocked(spares, second) for second in range(20)] == [1] * 20
    assert len(spares.ready) == 1


def test_a_rush_makes_them_three_at_a_time_and_none_is_wasted():
    spares = Spares()
    made = [restocked(spares, number / 100) for number in range(60)]
    assert set(made[10:]) == {0, 3}
    assert sum(made) - len(spares.ready) == 59  # the first taking found none
    assert len(spares.ready) <= 5


def test_the_surplus_goes_only_when_the_rush_is_over():
    spares = Spares()
    for number in range(20):
        restocked(spares, number / 100)
    stock = len(spares.ready)
    assert stock > 1
    assert spares.take_surplus(0.2) == []
    assert len(spares.take_surplus(1)) == stock - 1
    assert spares.take_surplus(2) == []
    assert restocked(spares, 3) == 1
