from doctoring import healthy_server, patient  # noqa: F401
