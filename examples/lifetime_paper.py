"""A lifetime model, from its cdf to the equations and tables of a paper: writes paper.tex."""

from pathlib import Path

import numpy as np
import sympy as sp

import symmle

model = symmle.Model.from_cdf(
    "1 - (1 + (x/s)^a)*exp(-(x/s)^a)",
    support="(0, oo)",
    params={"a": "(0, oo)", "s": "(0, oo)"},
    name="proposed",
)
moments = model.expect(model.symbols["x"] ** sp.Symbol("r", positive=True))
print("moments:", moments)
print("information:", model.fisher)
print("bias:", model.estimator().first_order_bias)

methods = ["mle", "cox_snell"]
simulation = symmle.compare(model, methods, n=[10, 20, 50], at={"a": 1.5, "s": 1}, rng=1)

revolutions = np.loadtxt(Path(__file__).with_name("ball_bearings.csv"), skiprows=1)
ranking = symmle.select(revolutions, [model, "weibull", "gamma", "lognormal", "exponential"])
print(ranking)

latex_fragments = [
    r"\documentclass{article}\usepackage{amsmath,amssymb,booktabs,graphicx,longtable,parskip}",
    r"\begin{document}",
    model.derivation(methods).latex(standalone=False),
    rf"\section{{Moments}} \[ \mathrm{{E}}[x^r] = {sp.latex(moments)} \]",
    simulation.latex(standalone=False),
    ranking.latex(standalone=False),
    r"\end{document}",
]
Path("paper.tex").write_text("\n".join(latex_fragments), encoding="utf-8")
