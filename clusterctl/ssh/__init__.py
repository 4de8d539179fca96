"""SSH connections. Nothing else imports asyncssh."""

import logging
import warnings

# asyncio warns of each write to a connection that has died, which is reported in its own place.
logging.getLogger("asyncio").setLevel(logging.ERROR)

with warnings.catch_warnings():
    # asyncssh touches algorithms that cryptography has deprecated, which no user can act on.
    warnings.simplefilter("ignore")
    import asyncssh  # noqa: F401
