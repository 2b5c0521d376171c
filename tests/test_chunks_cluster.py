"""A small version of benchmarks/chunks.py, on worker processes of its own."""

import sys

import dask
import numpy as np
import pytest

import penalized as pz

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmark uses POSIX signals")


def test_a_cluster_gives_the_bits_of_one_thread_even_if_a_worker_is_killed():
    from distributed import Client

    from benchmarks import chunks

    X, y = chunks.make_data(120_000, 10, 5000)
    with dask.config.set(scheduler="synchronous"):
        alone = pz.Problem(X, y, standardize=True).path()
        scores = pz.Problem(X, y, pz.L2(), pz.L1()).select(n_lams=5).scores
    np.testing.assert_allclose(
        alone.coefs, pz.Problem(*dask.compute(X, y), standardize=True).path().coefs, atol=1e-6
    )
    assert chunks.same(alone, pz.Problem(X, y, standardize=True).path())  # on Dask's threads
    with chunks.local_cluster(2) as cluster, Client(cluster) as client:
        client.run(chunks.warm_up, 10)
        np.testing.assert_array_equal(pz.Problem(X, y, pz.L2(), pz.L1()).select(n_lams=5).scores, scores)
        with pytest.raises(ValueError, match="y has infinite values in row 7000 "):
            pz.Problem(X, y + np.where(np.arange(len(y)) == 7000, np.inf, 0.0))
        result = chunks.run(client, X, y, kill=True)
    assert result.killed and len(result.passes) <= 12 and chunks.same(result.path, alone)
