"""Regression on principal or principal fitted components: each is a reduction x a loss."""

from dataclasses import dataclass

from robustreg.estimators.docstrings import documented
from robustreg.estimators.features import FittedFeatures, PrincipalFeatures
from robustreg.estimators.heads import BoundedHead, LeastSquaresHead, TubeHead


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PCR(PrincipalFeatures, LeastSquaresHead):
    """Least squares on the leading principal components. It does not resist outliers."""


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PFCR(FittedFeatures, LeastSquaresHead):
    """Least squares on principal fitted components. It does not resist outliers."""

    reweight: bool = False


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PCSVR(PrincipalFeatures, TubeHead):
    """Linear :class:`SVR` on the leading principal components."""


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PFCSVR(FittedFeatures, TubeHead):
    """Linear :class:`SVR` on principal fitted components."""


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PCRSVR(PrincipalFeatures, BoundedHead):
    """:class:`EQSVR`, whose loss is bounded, on the leading principal components.

    From Tahir & Ilyas (2025). It resists outliers in y, but not leverage points.
    """


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class PFCRSVR(FittedFeatures, BoundedHead):
    """:class:`EQSVR`, whose loss is bounded, on principal fitted components.

    From Tahir & Ilyas (2025). It resists outliers in y, but not leverage points.
    """
