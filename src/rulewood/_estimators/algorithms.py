"""Every estimator, by its name on the command line."""

from rulewood._estimators.estimator import Estimator
from rulewood._estimators.model_tree import ModelTreeRegressor
from rulewood._estimators.rule_set import RuleSetClassifier
from rulewood._estimators.textbook import C45Classifier, ID3Classifier, SDRRegressor
from rulewood._estimators.tree_classifier import TreeClassifier

ALGORITHMS: dict[str, type[Estimator]] = {
    "tree": TreeClassifier,
    "rules": RuleSetClassifier,
    "model": ModelTreeRegressor,
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "sdr": SDRRegressor,
}
