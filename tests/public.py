"""Every public name, with the members of its classes."""

import rulewood as rw
import rulewood.distributed
import rulewood.mlxtend
import rulewood.plot

MODULES = (rw, rulewood.plot, rulewood.mlxtend, rulewood.distributed)


def public_objects():
    for module in MODULES:
        for name in module.__all__:
            thing = getattr(module, name)
            yield f"{module.__name__}.{name}", thing
            for base in getattr(thing, "__mro__", ()):
                if base.__module__.startswith("rulewood"):
                    parameters = getattr(base, "__dataclass_fields__", ())
                    members = (each for each in vars(base) if each[0] != "_" and each not in parameters)
                    ours = (member for member in members if not member.endswith("_request"))
                    yield from (
                        (f"{module.__name__}.{name}.{member}", getattr(thing, member)) for member in ours
                    )
