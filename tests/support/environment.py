import os
from unittest import mock

from console import environment


def read_variables(variables):
    """What a process would make of an environment that has only these variables."""
    with mock.patch.dict(os.environ, variables, clear=True):
        read = environment.read()
        read.oidc()
        return read
