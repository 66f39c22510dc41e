from tests.support.asking import by_words, jobs  # noqa: F401
