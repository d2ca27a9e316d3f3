"""Every estimator, by its name on the command line."""

from rulewood._trees.estimators.estimator import Estimator
from rulewood._trees.estimators.model_tree import ModelTreeRegressor
from rulewood._trees.estimators.rule_set import RuleSetClassifier
from rulewood._trees.estimators.textbook import C45Classifier, ID3Classifier, SDRRegressor
from rulewood._trees.estimators.tree_classifier import TreeClassifier

ALGORITHMS: dict[str, type[Estimator]] = {
    "tree": TreeClassifier,
    "rules": RuleSetClassifier,
    "model": ModelTreeRegressor,
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "sdr": SDRRegressor,
}
