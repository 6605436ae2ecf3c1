"""The constants of the default estimator's model and of the outlier rules, with their reasons.

They were chosen by simulation. A charge is in nats: minus the log of prior odds. Starting values,
tolerances, guards and limits on iterations stand beside the code that they serve.
"""

# Ties and codes
TIED = 0.2  # from this share of responses on one value, a plane through them is a danger
GAP = 20.0  # a missing-value code lies this many times as far from the median as any real value

# Proposals
SEARCHED_ROWS = 1000  # with 15 more per column; a larger sample adds time and no resistance
SEARCHED_SLOPES = 150  # a trimmed search costs their cube
ROWS_PER_SLOPE = 2  # with fewer, a trimmed fit nearly interpolates its rows
AMPLE_ROWS = 8  # to a column; with fewer, least squares bends to outliers and ridge judges better
CUT = 2.75  # scales within which a refit keeps a row; at 3 an adjoining clump seeps in
WIDE_CUT = 4.2  # the first cut after a trimmed fit, whose scale is too small
DEEP_CUT = 1.8  # scales: the first cuts of a wide fit, on the side where outliers lie
FAR = 3.0  # SDs of the cube root of the squared distance, beyond which a row is far in X

# The criterion
SCATTER = 4.0  # scales: a stray outlier's residual has a density like (1 + |z| / 4)^-1.5
KIND_PRIOR = 1 / 3  # the three kinds of outlier together count as one row, as does the bulk
FAR_PRIOR = 0.1  # the bulk's count among far rows: if most of them are bad, all are likely to be
SHARE_CHARGE = 20.0  # times the outliers' squared share, as small shares are the likelier
LOOSE_CHARGE = 1.5  # the same for each row, if they are loose: a quiet half is seldom the model
GROUP = 3  # fewer rows are judged one by one, and no more say nothing about a scale
TIGHT = 5.0  # a clump this many of its widths from the plane is flagged as a group
FAR_CHARGE = 4.0  # for giving far rows shares of their own
FAR_CREDIT = 9.0  # for such a clump that is also far in X, as two faults seldom meet by chance
MISSED = 2.0  # scales of held-out error from which being far counts against rows
FEW_ROWS = 40  # in smaller samples, far clusters and quiet halves are often chance
CLOSE = 15.0  # nats within which a group of rows is judged again, under the whole average of priors

# The error model
LEVEL = 0.05  # the chance that a clean normal sample has any flag
SCARCE_DF = 14  # with fewer, a false flag ruins the fit, so the level falls with their square
RAMP = 0.15  # a weight falls from 1 to 0 within this share of the cutoff, on either side of it
LEAST_DF = 20  # with fewer, the errors say nothing about their shape or their variance function
SHAPES = (40.0, 0.7, 0.18)  # scales at which the longer tail turns exponential
LEAN = 1.5  # the z of mean = median below which no other law is tried, as none would win
SHAPE_CHARGE = 2.0  # for each parameter of the errors' law beyond the normal's
EVIDENCE_ROWS = 400  # a larger sample would find every negligible departure from the normal
SOFTNESS = (0.0, 0.1, 0.3, 0.8, 2.0, 5.0)  # the choices of a in the tail weights 1 / (1 + a z^2)
DRIVER_BAR = 1.2  # by which a trend's z must exceed the largest expected among the candidates
LEVELS_TEST = 0.005  # the level of the test for variances that differ between levels
WIDEST = 4.5  # no row's log SD differs more from a central row's
MOVED = (1.5, 3.0)  # Hausman's z from which precision weights fade, and at which they are gone

# The average over priors
POWERS = (-3.0, -1.5, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0)  # 0 is Zellner's prior, and 1 is ridge
ODDS = (0.45, 0.3, 0.05, 0.05)  # of the powers; leading components; any one; few columns
SPIKY = 5.0  # a kurtosis that few normal samples reach; beyond it, a column rests on a few rows
LEAST_SLAB = 4.0  # a slope that counts as non-zero has at least this mean squared t
MOST_ACTIVE = 100  # columns at a time under the sparse prior; denser fits are the others' job
SWEEPS = (24, 300, 2000)  # of the sampler: least and most for a fit, and for inclusion
HOPELESS = 5.0  # nats behind the other priors, after the least sweeps, at which the sampler stops
OVERWHELMING = 30.0  # a slope with this t needs no shrinking, and says nothing about the others
FEW_SLOPES = 5  # fewer say little about their prior, so shrinking fades out towards one slope

# Standard errors
SANDWICH_ROWS = 50  # at this many rows, the sandwich and the modelled variances count alike
LEVEL_ROWS = 10  # and likewise within a level of a factor
FUNCTION_ROWS = 20  # what estimating a variance function costs the slopes, in rows
DOUBT = 0.5  # scales over which the odds that a row near the cutoff belongs change by e
TEMPER = 2.5  # the criterion is approximate, so a rival split's log odds count this much less
SKEWED = (0.2, 0.6)  # the skewness over which flagged rows on the long side become plausible
UNSEEN_TAIL = 3.5  # standard errors by which the mean of a skewed sample may then fall short
TAIL = 1.5  # times the cutoff: flagged rows within it continue the tail that new responses have
