# Every R function that the bridge calls. Each takes plain vectors and matrices, and returns a
# named list of them. Sourced once, into a private environment.

# Runs one of the functions below. R's conditions come back as values, for Python to raise.
guarded <- function(name, ...) {
  warned <- character()
  keep <- function(condition) {
    warned <<- c(warned, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  answer <- tryCatch(
    list(value = withCallingHandlers(get(name)(...), warning = keep)),
    error = function(condition) list(error = conditionMessage(condition))
  )
  c(answer, list(warnings = unique(warned)))
}

version_of <- function(package) {
  if (package == "R") return(list(version = as.character(getRversion())))
  found <- suppressMessages(requireNamespace(package, quietly = TRUE))
  list(version = if (found) getNamespaceVersion(package))
}

# Evaluates `code` under a seed, and leaves the session's own random stream as it was.
seeded <- function(seed, code) {
  previous <- globalenv()$.Random.seed
  on.exit(
    if (is.null(previous)) rm(".Random.seed", envir = globalenv())
    else assign(".Random.seed", previous, envir = globalenv())
  )
  set.seed(seed)
  code
}

fit_svm <- function(X, y, new, scale, ...) {
  model <- e1071::svm(X, y, scale = as.logical(scale), type = "eps-regression", fitted = FALSE, ...)
  support <- model$tot.nSV > 0
  list(
    rows = if (support) model$index else integer(), dual = if (support) c(model$coefs) else double(),
    rho = model$rho, gamma = model$gamma,
    x_mean = model$x.scale[["scaled:center"]], x_scale = model$x.scale[["scaled:scale"]],
    y_mean = model$y.scale[["scaled:center"]], y_scale = model$y.scale[["scaled:scale"]],
    predictions = if (!is.null(new)) predict(model, new)
  )
}

fit_pcr <- function(X, y, ncomp, scale) {
  model <- pls::pcr(y ~ X, ncomp = ncomp, scale = scale)
  list(
    coef = c(coef(model, ncomp = ncomp, intercept = TRUE)), x_scale = model$scale,
    loadings = unclass(model$loadings), explained = model$Xvar / model$Xtotvar,
    fitted = fitted(model)[, 1, ncomp]
  )
}

fit_lmrob <- function(X, y, new, setting, max_iter, level, seed) {
  control <- if (is.null(setting)) robustbase::lmrob.control() else robustbase::lmrob.control(setting)
  if (!is.null(max_iter)) control$k.max <- control$max.it <- as.integer(max_iter)
  model <- seeded(seed, robustbase::lmrob(y ~ X, control = control))
  estimable <- !is.na(coef(model))
  cov <- matrix(NaN, length(estimable), length(estimable))
  if (is.matrix(model$cov)) cov[estimable, estimable] <- model$cov
  interval <- function(kind) {
    if (is.null(new)) return(NULL)
    if (model$scale > 0 && is.matrix(model$cov)) {
      return(predict(model, list(X = new), interval = kind, level = level))
    }
    # predict.lmrob stops on an exact fit, and on one that has not converged.
    cbind(cbind(1, new)[, estimable, drop = FALSE] %*% coef(model)[estimable], NaN, NaN)
  }
  list(
    coef = coef(model), cov = cov, scale = model$scale, weights = model$rweights,
    converged = isTRUE(model$converged), df = model$df.residual, fitted = fitted(model),
    quantile = qt((1 + level) / 2, model$df.residual),
    confidence = interval("confidence"), prediction = interval("prediction")
  )
}

fit_plsr <- function(X, y, ncomp) {
  model <- pls::plsr(y ~ X, ncomp = ncomp, scale = TRUE, method = "oscorespls")
  list(
    coef = c(coef(model, ncomp = ncomp)) / model$scale, fitted = fitted(model)[, 1, ncomp],
    loadings = unclass(model$loadings), scores = unclass(model$scores)
  )
}

fit_ridge <- function(X, y) {
  model <- MASS::lm.ridge(y ~ X)
  list(hkb = model$kHKB, lw = model$kLW, coef = unname(coef(MASS::lm.ridge(y ~ X, lambda = 1))))
}

# The three robust fits are run to convergence, which their default tolerances stop short of.
fit_rlm <- function(X, y) {
  model <- MASS::rlm(y ~ X, acc = 1e-11, maxit = 2000)
  list(fitted = fitted(model), scale = model$s, cov = vcov(model), converged = model$converged)
}

fit_lmrob_closely <- function(X, y) {
  model <- seeded(0, robustbase::lmrob(
    y ~ X, best.r.s = 10, k.max = 5000, max.it = 5000, refine.tol = 1e-10, rel.tol = 1e-10
  ))
  if (!isTRUE(model$converged) || model$scale == 0) return(list(converged = FALSE))
  # lmrob.S may return the residuals of its last candidate with the coefficients of its best.
  model$init.S$residuals <- c(y - cbind(1, X) %*% model$init.S$coefficients)
  model$cov <- NULL
  cov <- vcov(model)
  list(
    fitted = fitted(model), scale = model$scale, cov = cov, converged = TRUE,
    repaired = is.null(attr(cov, "eigen"))
  )
}

fit_lts <- function(X, y) {
  model <- seeded(0, robustbase::ltsReg(X, y, mcd = FALSE))
  list(raw = c(cbind(1, X) %*% model$raw.coefficients), size = model$quan)
}

ldr_basis <- function(y, case, degree, nslices) {
  list(basis = ldr::bf(y, case = case, degree = degree, nslices = nslices))
}

fit_pfc <- function(X, y, fy, numdir, structure, eps_aniso, test) {
  model <- ldr::pfc(X, y, fy, numdir, structure, eps_aniso, numdir.test = test)
  last <- function(part) if (is.list(part)) part[[length(part)]] else part
  list(
    gamma = last(model$Gammahat), delta = last(model$Deltahat), eigenvalues = Re(c(model$evalues, double())),
    loglik = model$loglik, n_parameters = model$numpar, aic = model$aic, bic = model$bic
  )
}

screen_pfc <- function(X, fy) {
  colnames(X) <- seq_len(ncol(X))
  table <- ldr::screen.pfc(X, fy, cutoff = 1)
  list(column = table$Index, F = table$F, p_value = table$`P-value`)
}
