import pytest

from tests.support.building import settings


@pytest.fixture(autouse=True)
def by_words(isolated):
    settings()
