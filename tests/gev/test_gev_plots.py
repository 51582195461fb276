from itertools import pairwise

import anndata as ad
import numpy as np
import pytest

import scgev

PLOTS = [scgev.pl.scores, scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve]


@pytest.fixture(scope="module")
def fits():
    sir, lda, empty = (
        scgev.datasets.simulate_sir(model=3),
        scgev.datasets.simulate_lda(50, 50),
        scgev.datasets.simulate_sir(),
    )
    cca = scgev.datasets.simulate_cca()
    lda.obs["y"] = lda.obs["y"].cat.rename_categories(["_a", r"$\oops$"])
    scgev.tl.gev_sir(sir, "y", n_subsamples=4)
    scgev.tl.gev_lda(lda, "y")
    scgev.tl.gev_cca(cca)
    with pytest.warns(UserWarning, match="Nothing was found"):
        scgev.tl.gev_sir(empty, "y", penalty=9)
    return {"sir": sir, "lda": lda, "cca": cca, "empty": empty}


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("name", ["sir", "lda", "cca", "empty"])
def test_every_plot_serves_every_fit(fits, name, plot):
    figure = plot(fits[name], show=False)
    figure.canvas.draw()
    assert figure.axes[0].get_xlabel()


def test_plots_show_the_stored_numbers(fits):
    sir = fits["sir"]
    points = scgev.pl.scores(sir, components=1, show=False).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(
        np.sort(points, axis=0), np.sort(np.c_[sir.obsm["X_gev_sir"][:, 0], sir.obs["y"]], axis=0)
    )
    ax = scgev.pl.loadings(sir, component=2, show=False).axes[0]
    shown = scgev.get.loadings(sir).loc[[label.get_text() for label in ax.get_yticklabels()]]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], shown["weight_2"])
    assert [text.get_text() for text in ax.texts] == [f"{share:.0%}" for share in shown["frequency"]]
    bars = scgev.pl.spectrum(sir, show=False).axes[0].patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], sir.uns["gev_sir"]["eigenvalues"])
    with pytest.raises(ValueError, match="from 1 to 2"):
        scgev.pl.scores(sir, components=3)


def test_a_query_is_plotted_by_its_prediction(fits):
    query = scgev.datasets.simulate_lda(20, 50, rng=1)
    scgev.tl.project(query, fits["lda"])
    assert scgev.pl.scores(query, "gev_lda", show=False).axes[0].get_ylabel() == "gev_lda_pred"


def overlapping_labels(figure):
    figure.canvas.draw()
    for axis in (own for ax in figure.axes for own in (ax.xaxis, ax.yaxis)):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels() if label.get_text()]
        if any(first.overlaps(second) for first, second in pairwise(boxes)):
            return True
    return False


def test_trends_are_class_means_and_labels_of_fifty_classes_do_not_collide():
    rng, codes = np.random.default_rng(0), np.arange(1000) % 50
    adata = ad.AnnData(rng.normal(size=(1000, 60)) + 4 * np.eye(60)[codes])
    adata.obs["type"] = [f"{code:02} $CD4$-positive, alpha-beta memory T cell of the lamina propria" for code in codes]
    scgev.tl.gev_lda(adata, "type")
    curves = scgev.pl.trends(adata, features=["7", "9"], kind="curves", show=False)
    np.testing.assert_allclose(curves.axes[0].lines[0].get_ydata(), adata.to_df()["7"].groupby(codes).mean(), atol=1e-5)
    for figure in (curves, scgev.pl.trends(adata, show=False), scgev.pl.scores(adata, components=1, show=False)):
        assert not overlapping_labels(figure)
    assert scgev.pl.trends(adata, component=2, show=False).axes[0].images[0].get_array().shape == (30, 100)
    with pytest.raises(KeyError, match="CD4"):
        scgev.pl.trends(adata, features="CD4")


def test_scores_are_coloured_by_a_gene_and_integer_classes_get_a_legend():
    adata = scgev.datasets.simulate_lda(50, 40, n_classes=3)
    adata.obs["y"] = adata.obs["y"].cat.codes
    scgev.tl.gev_lda(adata, "y")
    assert len(scgev.pl.scores(adata, show=False).axes[0].get_legend().texts) == 3
    colours = scgev.pl.scores(adata, color="gene2", show=False).axes[0].collections[0].get_array()
    np.testing.assert_allclose(np.sort(colours), np.sort(adata.X[:, 2]))


def test_integration_has_a_row_for_each_batch_column():
    mdata = scgev.datasets.simulate_multiome(200, n_genes=200, n_peaks=0)
    scgev.tl.scjegnn(mdata, batch_key=["site", "donor"], n_steps=5)
    axes = scgev.pl.integration(mdata, basis="pca", show=False).axes
    assert [ax.get_legend().get_title().get_text() for ax in axes[1::2]] == ["site", "donor"]
