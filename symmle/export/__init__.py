"""Standalone Python modules that contain a model's kernels and the runtime that they can reach.

`module` assembles an export. `linker` selects the reachable definitions, each of which first passes
through `type_erasure` and then `specialization`, which folds conditions on the model's facts.
"""
