"""Gives each test file to the same pytest process in every run.

The tests of one process share a ledger. xdist would hand a file to whichever process is free, so
a test that some other file disturbs would fail only now and then. This way it fails every time.
"""

import zlib

from xdist.scheduler import LoadFileScheduling


class FixedScheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return str(zlib.crc32(super()._split_scope(nodeid).encode()) % self.numnodes)


def pytest_xdist_make_scheduler(config, log):
    return FixedScheduling(config, log)
