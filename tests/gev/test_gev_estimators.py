import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from scgev.datasets import simulate_lda, simulate_sir
from scgev.estimators import GEVLDA, GEVSIR


@pytest.mark.filterwarnings("ignore:Nothing was found")
@parametrize_with_checks([GEVSIR(), GEVLDA()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_on_sparse_input():
    adata = simulate_sir(300, model=2)
    pipeline = make_pipeline(MaxAbsScaler(), GEVSIR(1), KNeighborsRegressor(10))
    assert cross_val_score(pipeline, sparse.csr_array(adata.X), adata.obs["y"], cv=2).min() > 0.4
    adata = simulate_lda(100, 100)
    X = sparse.csc_matrix(adata.X.clip(min=0))
    assert cross_val_score(make_pipeline(MaxAbsScaler(), GEVLDA()), X, adata.obs["y"], cv=2).min() > 0.6


def test_transform_is_the_stated_product_and_groups_are_counted():
    adata = simulate_sir()
    model = GEVSIR(2).fit(adata.X, adata.obs["y"], groups=np.arange(200) % 10, covariates=adata.X[:, -1])
    np.testing.assert_allclose(model.transform(adata.X), (adata.X - model.mean_) @ model.components_.T, atol=1e-4)
    assert model.summary_["n_samples"] == 10
    assert not model.support_[-1]
