"""scikit-learn and SciPy run on our arrays through the Array API standard, and give what they give on NumPy's."""

import numpy as np
import pytest
import sklearn
from scipy import special, stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import onefold as of

pytestmark = pytest.mark.filterwarnings("error")  # such as a client's, on falling back to NumPy

GENERATOR = np.random.default_rng(0)
LABELS = GENERATOR.integers(0, 3, 60)
FEATURES = GENERATOR.normal(size=(60, 5)) * [5, 4, 3, 2, 1] + 4 * GENERATOR.normal(size=(3, 5))[LABELS]
TARGETS = FEATURES @ GENERATOR.normal(size=5) + GENERATOR.normal(size=60)
POSITIVE = GENERATOR.uniform(0.05, 0.95, (4, 9))
TOLERANCES = {"float32": 2e-4, "float64": 1e-10}


def assert_same_on_both(client, *arrays):
    """client returns a tuple of arrays."""
    with sklearn.config_context(array_api_dispatch=True):
        wanted, results = client(*arrays), client(*(of.asarray(array, copy=True) for array in arrays))
    tolerance = TOLERANCES[arrays[0].dtype.name]
    for number, (result, want) in enumerate(zip(results, wanted, strict=True)):
        assert isinstance(result, of.Tensor), f"result {number} is a {type(result)}"
        np.testing.assert_allclose(
            np.asarray(result), np.asarray(want), tolerance, tolerance, err_msg=f"result {number}", strict=True
        )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "settings",
    [
        {"n_components": 3, "svd_solver": "full"},
        {"n_components": 0.9, "svd_solver": "covariance_eigh", "whiten": True},
        {"n_components": 2, "svd_solver": "randomized", "power_iteration_normalizer": "QR", "random_state": 0},
    ],
    ids=lambda settings: settings["svd_solver"],
)
def test_pca(settings, dtype):
    def client(x):
        model = PCA(**settings).fit(x)
        scores = model.transform(x)
        fitted = model.components_, model.explained_variance_ratio_, model.get_precision()
        return *fitted, scores, model.inverse_transform(scores), model.score_samples(x)

    assert_same_on_both(client, FEATURES.astype(dtype))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_ridge(dtype):
    def client(x, y, weights):
        model = Ridge(alpha=2.0, solver="svd").fit(x, y, sample_weight=weights)
        assert model.score(x, y) > 0.9
        return model.coef_, model.intercept_, model.predict(x)

    assert_same_on_both(client, FEATURES.astype(dtype), TARGETS.astype(dtype), (LABELS + 1).astype(dtype))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_linear_discriminant_analysis(dtype):
    def client(x, y):
        model = LinearDiscriminantAnalysis().fit(x, y)
        assert model.score(x, y) > 0.8
        # The sign of each discriminant is that of a singular vector, which is free.
        return model.coef_, model.intercept_, model.predict(x), model.predict_proba(x), abs(model.transform(x))

    assert_same_on_both(client, FEATURES.astype(dtype), LABELS)


STATISTICS = {
    "describe": lambda x: (*(found := stats.describe(x, axis=1)).minmax, *found[2:]),
    "means": lambda x: (stats.gmean(x), stats.hmean(x, axis=1), stats.tmean(x, (0.2, 0.8), axis=1)),
    "moments": lambda x: (stats.moment(x, order=3), stats.sem(x), stats.variation(x), stats.zscore(x, axis=1)),
    "entropy": lambda x: (stats.entropy(x, axis=1), stats.entropy(x[0], x[1])),
    "ttest_ind": lambda x: stats.ttest_ind(x[:2], x[2:], axis=1, equal_var=False),
    "pearsonr": lambda x: stats.pearsonr(x[0], x[1]),
    "bartlett": lambda x: stats.bartlett(*x),
    "mannwhitneyu": lambda x: stats.mannwhitneyu(x[0], x[1]),
    "circmean": lambda x: (stats.circmean(6 * x, axis=1),),
    "rankdata": lambda x: (stats.rankdata(x // 0.25, axis=1) * x,),  # ranks alone have the default dtype
    "quantile": lambda x: (stats.quantile(x, 0.3, axis=1),),
}
SPECIAL_FUNCTIONS = {
    "logsumexp": lambda x: (special.logsumexp(1000 * x, axis=1), *special.logsumexp(x, b=x - 0.5, return_sign=True)),
    "softmax": lambda x: (special.softmax(x, axis=0), special.log_softmax(1000 * x, axis=1)),
    "erf": lambda x: (special.erf(x), special.erfc(x), special.ndtr(x), special.ndtri(x)),
    "logit": lambda x: (special.logit(x), special.expit(x)),
    "gamma": lambda x: (special.gammaln(x), special.gammainc(x[0], x[1]), special.betainc(x[0], x[1], x[2])),
    "xlogy": lambda x: (special.xlogy(x[0], x[1]), special.rel_entr(x[0], x[1])),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_scipy_stats(name):
    assert_same_on_both(STATISTICS[name], POSITIVE)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_scipy_special(name, dtype):
    assert_same_on_both(SPECIAL_FUNCTIONS[name], POSITIVE.astype(dtype))
