"""Every learner by its name on the command line, and opening a saved model."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path

from rulewood._runtime.errors import InputError
from rulewood._trees.estimators.base import Learner
from rulewood._trees.estimators.recommended import ModelTreeLearner, RuleSetLearner, TreeLearner
from rulewood._trees.estimators.textbook import C45Learner, ID3Learner, SDRLearner
from rulewood._trees.export.json_model import read_model

ALGORITHMS: dict[str, type[Learner]] = {
    "tree": TreeLearner,
    "rules": RuleSetLearner,
    "model": ModelTreeLearner,
    "id3": ID3Learner,
    "c45": C45Learner,
    "sdr": SDRLearner,
}


def load_model(path: str | os.PathLike[str], kinds: Iterable[type[Learner]] = ALGORITHMS.values()) -> Learner:
    """What `save` wrote, as one of `kinds`. Any other file, or a damaged or newer one, is refused."""
    try:
        name, parameters, model, counts = read_model(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    kind = next(kind for kind in kinds if kind._name == name)
    # A later release may add parameters, which change nothing about a tree that is already grown.
    known = inspect.signature(kind).parameters
    learner = kind(**{key: value for key, value in parameters.items() if key in known})
    try:
        learner._recipe()
    except InputError as error:
        raise InputError(f"{path} is a damaged model: {error} Save it again.") from None
    return learner._adopt(model, counts)
