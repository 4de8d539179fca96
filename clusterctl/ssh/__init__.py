"""SSH connections. Nothing else imports asyncssh."""

import warnings

with warnings.catch_warnings():
    # asyncssh touches algorithms that cryptography has deprecated, which no user can act on.
    warnings.simplefilter("ignore")
    import asyncssh  # noqa: F401
