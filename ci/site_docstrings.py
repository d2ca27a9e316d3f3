"""A Griffe extension: a public estimator has its learner's docstring, which reading the source cannot see."""

import inspect

import griffe

import rulewood


class AssignedDocstrings(griffe.Extension):
    def on_class_instance(self, *, cls, **_):
        if cls.docstring is None and cls.name in rulewood.__all__:
            text = inspect.getdoc(getattr(rulewood, cls.name))
            cls.docstring = griffe.Docstring(text, parent=cls, parser="numpy")
