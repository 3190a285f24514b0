import logging

import pytest


@pytest.fixture
def logged(caplog):
    """Gives the lines logged since it was last called. The command stops our logger from propagating."""
    logger = logging.getLogger("pcinterp.data")
    logger.addHandler(caplog.handler)
    logger.propagate = False

    def take():
        messages = caplog.messages
        caplog.clear()
        return messages

    yield take
    logger.propagate = True
    logger.removeHandler(caplog.handler)
