"""Judging the judge: a smoke test, a sanity suite, and calibration against labels."""
