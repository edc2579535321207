from tools import surface


def test_nothing_that_was_promised_has_gone():
    assert sorted(surface.listed() - surface.current()) == []


def test_everything_public_is_listed():
    assert sorted(surface.current() - surface.listed()) == [], "run `make docs`"
