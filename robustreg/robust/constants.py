"""The constants of the default estimator's model and of the outlier rules, with their reasons.

They were chosen by simulation. A charge is in nats: minus the log of prior odds. Starting values,
tolerances, guards and limits on iterations stand beside the code that they serve.
"""

# Ties and codes
TIED = 0.2  # from this share of responses on one value, a plane through them is a danger
GAP = 20.0  # a missing-value code lies this many times as far from the median as any real value
NOISY = 3.0  # times the least scale that ties or rounding allow, from which errors count as noise

# Sizes
GROUP = 3  # fewer rows are judged one by one, and no more say nothing about a scale
ROWS_PER_SLOPE = 2  # with fewer, a trimmed fit nearly interpolates its rows
AMPLE_ROWS = 8  # to a column; with fewer, least squares bends to outliers and ridge judges better
FEW_ROWS = 40  # in smaller samples, far clusters, quiet halves and sandwiches are often chance
MANY = 0.03  # of the rows; chance puts fewer far in X, or beyond a cut
SPARE = 0.1  # of the rows: a fit that leaves fewer degrees of freedom cannot judge the noise
MOST_FREE = 0.8  # of the rows; with more columns of factors, those are shrunk like any others
SEARCHED_ROWS = 1000  # with 15 more per column; a larger sample adds time and no resistance
SEARCHED_SLOPES = 150  # a trimmed search costs their cube

# Cuts, in scales, and far rows
DEEP_CUT = 1.8  # the first cuts of a wide fit, on the side where outliers lie
MISSED = 2.0  # from which a row may be an outlier, if it is far in X or one of a clump
CUT = 2.75  # within which a refit keeps a row; at 3 an adjoining clump seeps in
WIDE_CUT = 4.2  # the first cut after a trimmed fit, whose scale is too small
FAR = 3.0  # of the cube root of the squared distance, beyond which a row is far in X
PARTED = 1.5  # the ratio of squared distances across a gap that sets far rows apart

# The criterion
SCATTER = 4.0  # scales: a stray outlier's residual has a density like (1 + |z| / 4)^-1.5
KIND_PRIOR = 1 / 3  # the three kinds of outlier together count as one row, as does the bulk
FAR_PRIOR = 0.1  # the bulk's count among far rows: if most of them are bad, all are likely to be
LOOSE_CHARGE = 1.8  # times n and the squared share of loose outliers: a quiet half is no model
TIGHT = 5.0  # a clump this many of its widths from the plane is flagged as a group
FAR_CHARGE = 4.0  # for giving far rows shares of their own
CROWD_CHARGE = 30.0  # times the squared share of far outliers, as many are likelier a real subgroup
FAR_CREDIT = 9.0  # for a tight clump that is also far in X, as two faults seldom meet by chance
CLOSE = 25.0  # nats, and a half for each row, within which the whole average judges a group again

# The error model
LEVEL = 0.05  # the chance that a clean normal sample has any flag
SCARCE_DF = 14  # with fewer, a false flag ruins the fit, so the level falls with their square
RAMP = 0.15  # a weight falls from 1 to 0 within this share of the cutoff, on either side of it
TAIL = 1.5  # times the cutoff: flagged rows within it continue the tail of the others
LEAST_DF = 20  # with fewer, the errors say nothing about their shape or their variance function
SHAPES = (40.0, 0.7, 0.18)  # scales at which the longer tail turns exponential
LEAN = 1.5  # the z of mean = median below which no other law is tried, as none would win
SHAPE_CHARGE = 2.0  # for each parameter of the errors' law beyond the normal's
EVIDENCE_ROWS = 400  # a larger sample would find every negligible departure from the normal
SOFTNESS = (0.0, 0.1, 0.3, 0.8, 2.0, 5.0)  # the choices of a in the tail weights 1 / (1 + a z^2)
LEAST_SLOPE = 0.25  # of the softened scores; a lower estimate of it is noise
VARIANCE_TEST = 0.02  # the level of the tests for a trend in the variance, and for unequal levels
DRIVER_FLOORS = (1.0, 0.1)  # for a log SD nearly linear in x, and for an SD like a power of it
MILD = 0.3  # the spread of the log SDs, beyond which a second mode of the scores is their doing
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
LEVEL_ROWS = 10  # in a level of this many rows, the sandwich and the modelled variances count alike
FUNCTION_ROWS = 20  # what estimating a variance function costs the slopes, in rows
WILD = (1.5, 2.2), (0.0, 4.0)  # over these scores, a row in a level of two gains these variances
TEMPER = 2.5  # the criterion is approximate, so a rival split's log odds count this much less
SKEWED = (0.2, 0.6)  # the skewness over which flagged rows on the long side become plausible
UNSEEN_TAIL = 3.5  # standard errors by which the mean of a skewed sample may then fall short
