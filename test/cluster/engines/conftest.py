from hypertables import timescale, timescale_server  # noqa: F401
