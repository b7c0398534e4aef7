import threading
import time
from concurrent.futures import ThreadPoolExecutor

from counterfoil import Retry
from counterfoil._protocol import Parked, Return, Returned, Run, StepCall
from counterfoil._run.crowd import LOOK_EVERY, Crowd


class SlowBackend:
    """One call waits for a person, who decides as soon as the other has been reported."""

    def __init__(self):
        self.reported, self.polled, self.asks = False, threading.Event(), 0

    def recall(self, request):
        return Return(b"1") if self.reported else None

    def ask(self, request):
        if request.address == "works":
            return Run(b"{}", "key", 1)
        self.asks += 1
        assert self.asks < 10, "The finished work never got its turn."
        time.sleep(LOOK_EVERY * 1.2)
        self.polled.set()
        return Parked()

    def report(self, request, work, outcome):
        self.reported = True

    def look(self):
        pass


def test_finished_work_is_reported_while_a_sibling_polls_a_slow_server():
    crowd, began = Crowd(backend := SlowBackend()), threading.Event()

    def perform(work):
        began.set()
        backend.polled.wait()
        return Returned(b"1")

    def call(address):
        request = StepCall(address, "step", b"{}", 60, Retry(), False, frozenset())
        return crowd.call(request, perform, alone=False)

    with ThreadPoolExecutor() as pool:
        works = pool.submit(call, "works")
        began.wait()
        assert call("waits") == works.result() == Return(b"1")
