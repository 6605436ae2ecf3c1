"""Rerun the comparison of Gupta & Gupta (2021), and rank its six kernel SVRs.

Usage: python examples/gupta_gupta.py [FUNCTION ...], with numbers from 1 to 24; by default all.
"""

import sys

import robustreg as rr

functions = [int(number) for number in sys.argv[1:]] or range(1, 25)

study = rr.studies.gupta_gupta(functions=functions, n_jobs=-1)

print(study.to_markdown("rmse"))
for noise in (0, 0.05, 0.1):
    test = rr.friedman(study.where(noise=noise), alpha=0.1)
    print(f"\nAdded noise {noise:.0%}\n{test}")
    test.plot().savefig(f"ranks_noise_{noise}.png")
