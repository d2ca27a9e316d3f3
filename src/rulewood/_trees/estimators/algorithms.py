"""Every estimator by its name on the command line, and opening a saved one."""

import json
import os
from pathlib import Path
from typing import Any

from rulewood._runtime.errors import InputError, by_interface
from rulewood._trees.estimators.base import BaseTree, Estimator
from rulewood._trees.estimators.recommended import ModelTreeRegressor, RuleSetClassifier, TreeClassifier
from rulewood._trees.estimators.textbook import C45Classifier, ID3Classifier, SDRRegressor
from rulewood._trees.export.json_model import FORMAT, VERSION, read_model, read_parameter, require

ALGORITHMS: dict[str, type[Estimator]] = {
    "tree": TreeClassifier,
    "rules": RuleSetClassifier,
    "model": ModelTreeRegressor,
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "sdr": SDRRegressor,
}


def load_model(path: str | os.PathLike[str]) -> BaseTree:
    """The estimator that `save` wrote. Raises `InputError` for any other file, or a damaged or newer one."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved model, or is damaged: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        reader = by_interface("read_rules", "rulewood show")
        raise InputError(f"{path} is JSON, but not a saved model. If it holds rules, use {reader}.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{path} is in version {version} of the model format, which is newer than this rulewood's "
            f"({VERSION}). Upgrade rulewood."
        )
    try:
        require(type(version) is int and version >= 1, "version")
        return _estimator(document)
    except (ValueError, TypeError, LookupError, OverflowError, AttributeError, RecursionError) as error:
        problem = f"{error} is absent" if isinstance(error, KeyError) else str(error).removesuffix(".")
        raise InputError(f"{path} is a damaged model: {problem}. Save it again.") from None


def _estimator(document: dict[str, Any]) -> BaseTree:
    kind = {kind.__name__: kind for kind in ALGORITHMS.values()}.get(document["estimator"])
    if kind is None:
        raise ValueError(f"there is no estimator {document['estimator']!r}")
    # A later release may add parameters, which change nothing about a tree that is already grown.
    known, saved = kind().get_params(), dict(document["parameters"])
    estimator = kind(**{name: read_parameter(value) for name, value in saved.items() if name in known})
    estimator._recipe()
    return estimator._adopt(*read_model(document))
