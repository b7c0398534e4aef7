"""The settings of a Django project that has nothing in it."""

SECRET_KEY = "for tests"
