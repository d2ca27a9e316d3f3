"""The public estimators: each is a learner that is also a scikit-learn estimator."""

import html
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from rulewood._runtime.pickling import stamped, unstamped
from rulewood._trees.algorithms import (
    C45Learner,
    ID3Learner,
    ModelTreeLearner,
    RuleSetLearner,
    SDRLearner,
    TreeLearner,
)
from rulewood._trees.export import json_model, text
from rulewood._trees.learner import Learner


class Estimator(Learner, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its JSON. Parameters, classes and a subclass's attributes may be any objects."""
        state = dict(super().__getstate__())
        if "_model" in state:
            model, counts = state.pop("_model"), state.pop("_leaf_counts")
            state["_saved"] = json_model.model_text(self._name, None, model, counts), model.classes
        return stamped(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = unstamped(state)
        if "_saved" in state:
            saved, classes = state.pop("_saved")
            _, _, state["_model"], state["_leaf_counts"] = json_model.read_model(saved, "the pickle", classes)
        super().__setstate__(state)

    def __str__(self) -> str:
        return f"{self!r}\n{text.preview(self._model)}" if hasattr(self, "_model") else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_model"):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": str(self), "text/html": f"<pre>{html.escape(str(self))}</pre>"}

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self._model

    def _parameters(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False))


class TreeClassifier(TreeLearner, ClassifierMixin, Estimator):
    __module__, __doc__ = "rulewood", TreeLearner.__doc__


class RuleSetClassifier(RuleSetLearner, ClassifierMixin, Estimator):
    __module__, __doc__ = "rulewood", RuleSetLearner.__doc__


class ModelTreeRegressor(ModelTreeLearner, RegressorMixin, Estimator):
    __module__, __doc__ = "rulewood", ModelTreeLearner.__doc__


class ID3Classifier(ID3Learner, ClassifierMixin, Estimator):
    __module__, __doc__ = "rulewood", ID3Learner.__doc__


class C45Classifier(C45Learner, ClassifierMixin, Estimator):
    __module__, __doc__ = "rulewood", C45Learner.__doc__


class SDRRegressor(SDRLearner, RegressorMixin, Estimator):
    __module__, __doc__ = "rulewood", SDRLearner.__doc__


ESTIMATORS = (
    TreeClassifier,
    RuleSetClassifier,
    ModelTreeRegressor,
    ID3Classifier,
    C45Classifier,
    SDRRegressor,
)
