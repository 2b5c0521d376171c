"""Our limit on BLAS threads and those of other code in the process leave each other intact."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import penalized as pz
from penalized.threads import at_most, blas_libraries, one_thread


def counts():
    return {library["num_threads"] for library in blas_libraries().info()}


class Thread:
    """Another thread, which enters and leaves contexts when told to."""

    def __init__(self, pool):
        self.pool, self.held = pool, ExitStack()

    def enter(self, make):
        self.pool.submit(lambda: self.held.enter_context(make())).result()

    def leave(self):
        self.pool.submit(self.held.close).result()


@pytest.fixture
def threads():
    """Two threads of a process whose BLAS has 4, with no thread in charge of that setting."""
    libraries = blas_libraries()
    if {library.get("threading_layer") for library in libraries.info()} != {"pthreads"}:
        pytest.skip("this BLAS has no setting that threads share")
    with ThreadPoolExecutor(1) as setter:  # a thread's charge ends with it
        original = setter.submit(libraries.limit, limits=4).result()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield Thread(first), Thread(second)
    with ThreadPoolExecutor(1) as setter:
        setter.submit(original.restore_original_limits).result()


def test_a_fit_does_not_disable_the_limits_of_another_thread(threads):
    X = np.random.default_rng(0).normal(size=(20, 3))
    pz.Problem(X, X[:, 0]).solve(1.0)
    assert counts() == {4}
    threads[0].enter(lambda: threadpool_limits(3))
    assert counts() == {3}
    threads[0].leave()


@pytest.mark.parametrize("leaves_first", [0, 1])
@pytest.mark.parametrize(
    ("make", "limit"),
    [(lambda: one_thread, 1), (lambda: at_most(2), 2), (lambda: threadpool_limits(3), 3)],
    ids=["another fit", "a pool of ours", "other code"],
)
def test_a_fit_that_overlaps_another_limit_leaves_the_setting_as_it_was(threads, make, limit, leaves_first):
    threads[0].enter(make)
    threads[1].enter(lambda: one_thread)
    assert counts() == {limit}
    threads[leaves_first].leave()
    threads[1 - leaves_first].leave()
    assert counts() == {4}


def test_limits_nest_and_never_raise_the_count(threads):
    with at_most(2):
        with one_thread, one_thread, at_most(3):
            assert counts() == {1}
        assert counts() == {2}
    assert counts() == {4}


def test_an_error_lifts_the_limit(threads):
    with pytest.raises(KeyboardInterrupt), one_thread:
        raise KeyboardInterrupt
    assert counts() == {4}
