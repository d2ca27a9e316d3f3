"""Every estimator, by its name on the command line."""

from rulewood._estimators.base import BaseTree
from rulewood._estimators.model_tree import ModelTreeRegressor
from rulewood._estimators.textbook import C45Classifier, ID3Classifier, SDRRegressor

ALGORITHMS: dict[str, type[BaseTree]] = {
    "model": ModelTreeRegressor,
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "sdr": SDRRegressor,
}
