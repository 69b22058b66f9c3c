# Propensity, overlap and entropy weights, with variances from stacked estimating equations.

suppressPackageStartupMessages(library(survey))

COVARIATES <- ~ W1 + W2 + W3 + W4 + W5

# Each method returns its fitted parameters, its weights as a function of the parameters, and the
# estimating equations that the parameters solve. Neither function includes the sampling weights.
propensity_weights <- function(d, covariates, sampling, estimand) {
  x <- model.matrix(covariates, d)
  tilt <- switch(estimand,
    ate = function(e) 1, att = function(e) e, atc = function(e) 1 - e, ato = function(e) e * (1 - e)
  )
  score <- function(beta) plogis(drop(x %*% beta))
  list(
    parameters = coef(tight_glm(update(covariates, A ~ .), quasibinomial, d, sampling)),
    weights = function(beta) tilt(score(beta)) / ifelse(d$A == 1, score(beta), 1 - score(beta)),
    equations = function(beta) x * (d$A - score(beta))
  )
}

# Entropy balancing is raking: an arm gets the weights exp(x'lambda) that give it the covariate
# totals of the target population.
entropy_weights <- function(d, covariates, sampling, estimand) {
  x <- model.matrix(covariates, d)
  target <- switch(estimand, ate = rep(1, nrow(d)), att = d$A, atc = 1 - d$A)
  arms <- switch(estimand, ate = 0:1, att = 0, atc = 1)
  rake <- function(arm) {
    rows <- d$A == arm
    raked <- calibrate(
      svydesign(~1, weights = sampling[rows], data = d[rows, ]), covariates,
      population = colSums(x * sampling * target), calfun = "raking", epsilon = 1e-13, maxit = 100
    )
    qr.solve(x[rows, ], log(weights(raked) / sampling[rows]))
  }
  weights_at <- function(lambda) {
    lambda <- matrix(lambda, ncol = length(arms))
    result <- rep(1, nrow(d))
    for (k in seq_along(arms)) result[d$A == arms[k]] <- exp(x[d$A == arms[k], ] %*% lambda[, k])
    result
  }
  list(
    parameters = c(sapply(arms, rake)),
    weights = weights_at,
    equations = function(lambda) {
      do.call(cbind, lapply(arms, function(arm) x * ((d$A == arm) * weights_at(lambda) - target)))
    }
  )
}

# The arms' weighted means, from svyglm, and their contrasts. With no design the variance is the
# plain sandwich; with one, it is the design's variance of the total of the influence values.
weighted_effects <- function(d, outcome, method, sampling, design = NULL) {
  y <- d[[outcome]]
  weighted <- svydesign(~1, weights = sampling * method$weights(method$parameters), data = d)
  means <- cumsum(coef(svyglm(reformulate("A", outcome), weighted)))
  equations <- function(theta) {
    own <- head(theta, -2)
    residuals <- cbind(1 - d$A, d$A) * outer(y, tail(theta, 2), "-")
    sampling * cbind(method$equations(own), method$weights(own) * residuals)
  }
  influence <- stacked_influence(equations, c(method$parameters, means))
  covariance <- if (is.null(design)) {
    crossprod(influence)
  } else {
    vcov(svytotal(influence / sampling, design))
  }
  contrasts_of(means, covariance, binary = all(y %in% 0:1))
}

d <- read_input("binary_weighted_clustered.csv")
designs <- expression(
  none = NULL,
  weights = svydesign(~1, weights = ~w, data = d),
  survey = svydesign(~cluster, strata = ~stratum, weights = ~w, data = d)
)
estimands <- list(
  propensity = c("ate", "att", "atc"), overlap = "ato", entropy = c("ate", "att", "atc")
)
cases <- list()
for (design_name in names(designs)) {
  design <- eval(designs[[design_name]])
  sampling <- if (is.null(design)) rep(1, nrow(d)) else d$w
  for (name in names(estimands)) {
    for (estimand in estimands[[name]]) {
      fit <- if (name == "entropy") entropy_weights else propensity_weights
      method <- fit(d, COVARIATES, sampling, estimand)
      final <- sampling * method$weights(method$parameters)
      cases[[paste(name, estimand, design_name, sep = "_")]] <- list(
        shares = first_shares(final, d$A), ess = effective_sizes(final, d$A),
        Y = weighted_effects(d, "Y", method, sampling, design),
        Yc = weighted_effects(d, "Yc", method, sampling, design)
      )
    }
  }
}
write_result(
  "weighting", c("survey", "numDeriv"), "binary_weighted_clustered.csv",
  input = "binary_weighted_clustered.csv", covariates = all.vars(COVARIATES),
  designs = lapply(designs, as_text),
  conventions = list(
    cases = "Named by method, estimand and design. Weights include the sampling weights.",
    propensity = "glm(family = quasibinomial), with the sampling weights. So too for overlap.",
    entropy = "calibrate(calfun = 'raking') of each arm that is not the target.",
    effects = "svyglm for the means. The variance stacks their equations on those of the weights."
  ),
  cases = cases
)
