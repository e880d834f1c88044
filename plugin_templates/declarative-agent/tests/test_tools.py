from datetime import date

from deadlines import days_between


def test_a_leap_day_counts():
    assert days_between(date(2028, 2, 28), date(2028, 3, 1)) == 2
