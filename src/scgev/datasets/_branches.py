"""A lineage with several arms, each with its own clock."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._keywords import check_count

_N_MARKERS, _N_CLOCKS = 15, 5


def simulate_branches(
    n_obs: int = 3000, n_vars: int = 1000, *, n_arms: int = 4, rng: int | np.random.Generator | None = 0
) -> AnnData:
    """Simulate arms in which different genes carry time.

    Genes are standard normal, and time is uniform within ±1.7. Each arm has 15 markers raised by 2, and five other
    genes that equal 0.8 x time + 0.6 x noise in that arm alone.

    Parameters
    ----------
    n_obs, n_vars
        The numbers of cells and genes.
    n_arms
        The number of arms.
    rng
        The seed.

    Returns
    -------
    An AnnData with ``obs["time"]`` and ``obs["arm"]``. ``var["clock_of"]`` names the arm in which a gene carries time.

    Examples
    --------
    >>> import scgev
    >>> scgev.datasets.simulate_branches(300, 100).var["clock_of"].value_counts().tolist()
    [5, 5, 5, 5]
    """
    check_count("n_arms", n_arms, 1)
    check_count("n_obs", n_obs, n_arms)
    check_count("n_vars", n_vars, n_arms * (_N_MARKERS + _N_CLOCKS))
    rng = np.random.default_rng(rng)
    arms, time = rng.permutation(n_obs) % n_arms, rng.uniform(-1.7, 1.7, n_obs)
    owner, place = np.divmod(np.arange(n_vars), _N_MARKERS + _N_CLOCKS)
    is_clock, X = (owner < n_arms) & (place >= _N_MARKERS), rng.standard_normal((n_obs, n_vars), np.float32)
    X += 2 * ((arms[:, None] == owner) & ~is_clock)
    X = np.where((arms[:, None] == owner) & is_clock, 0.8 * time[:, None].astype(np.float32) + 0.6 * X, X)
    names = [f"arm{number}" for number in range(n_arms)]
    obs = pd.DataFrame({"time": time, "arm": pd.Categorical.from_codes(arms, names)}).rename(index="cell{}".format)
    var = pd.DataFrame({"clock_of": pd.Categorical.from_codes(np.where(is_clock, owner, -1), names)})
    return AnnData(X, obs=obs, var=var.rename(index="gene{}".format))
