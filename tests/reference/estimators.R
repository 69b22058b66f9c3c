# The tmle package, and g-computation, IPW and AIPW written out. It uses weighting.R.

suppressPackageStartupMessages(library(tmle))

TMLE_CONVENTIONS <- list(
  cvQinit = "FALSE, because by default tmle cross-validates even a formula, on random folds.",
  se_centred = paste(
    "From the influence curve, centred and summed in each cluster. tmle averages it in each",
    "cluster, which is wrong when their sizes differ, and does not centre that of the odds ratio."
  ),
  ATT_one_step = paste(
    "With sampling weights, the augmented estimate from tmle's initial fits. For its own ATT, tmle",
    "recalibrates the scores without the weights, which biases it if they depend on treatment."
  )
)

model <- function(input, Q, g, Y = "Y", A = "A", Delta = NULL, weights = NULL, id = NULL,
                  gbound = NULL, target_gwt = FALSE) {
  list(input = input, spec = list(
    Y = Y, A = A, Q = Q, g = g, Delta = Delta, weights = weights, id = id, gbound = gbound,
    target_gwt = target_gwt
  ))
}

centred_errors <- function(fit, d, spec, binary) {
  sampling <- if (is.null(spec$weights)) 1 else d[[spec$weights]] / mean(d[[spec$weights]])
  cluster <- if (is.null(spec$id)) seq_len(nrow(d)) else d[[spec$id]]
  arms <- cbind(1 - d$A, d$A)
  scores <- pmax(cbind(1 - fit$g$g1W, fit$g$g1W), min(fit$gbound))
  means <- colMeans(sampling * fit$Qstar)
  influence <- sampling * (arms / scores * (d[[spec$Y]] - fit$Qstar) + sweep(fit$Qstar, 2, means))
  totals <- rowsum(influence, cluster) / nrow(d)
  effects <- contrasts_of(means, nrow(totals) * cov(totals), binary)
  list(ATE = effects$diff$se, logRR = effects$RR$se_log, logOR = effects$OR$se_log)
}

one_step_att <- function(fit, d, spec) {
  share <- d[[spec$weights]] / sum(d[[spec$weights]] * d$A)
  cluster <- if (is.null(spec$id)) seq_len(nrow(d)) else d[[spec$id]]
  odds <- fit$g$g1W / (1 - fit$g$g1W)
  terms <- share * (d$A - (1 - d$A) * odds) * (d[[spec$Y]] - fit$Qinit$Q[, "Q0W"])
  totals <- drop(rowsum(terms - share * d$A * sum(terms), cluster))
  difference(sum(terms), sqrt(length(totals) * var(totals)))
}

tmle_case <- function(case) {
  spec <- case$spec
  d <- read_input(case$input)
  column <- function(name) if (!is.null(name)) call("$", quote(d), as.name(name))
  binary <- all(d[[spec$Y]] %in% c(0, 1, NA))
  covariates <- setdiff(all.vars(reformulate(c(spec$Q, spec$g))), "A")
  missing <- !is.null(spec$Delta)
  arguments <- list(
    Y = column(spec$Y), A = column(spec$A), W = bquote(d[.(covariates)]),
    family = if (binary) "binomial" else "gaussian",
    Qform = paste("Y ~", spec$Q), gform = paste("A ~", spec$g), cvQinit = FALSE,
    Delta = if (missing) column("Delta"), g.Deltaform = if (missing) paste("Delta ~", spec$Delta),
    obsWeights = column(spec$weights), id = column(spec$id), gbound = spec$gbound,
    target.gwt = spec$target_gwt
  )
  call <- as.call(c(quote(tmle), Filter(Negate(is.null), arguments)))
  fit <- eval(call)

  estimates <- fit$estimates
  plain <- function(part) difference(part$psi, sqrt(part$var.psi))
  observed <- if (missing) fit$g.Delta$g1W[, c("Z0A0", "Z0A1")] else 1
  scores <- cbind(1 - fit$g$g1W, fit$g$g1W) * observed
  result <- c(
    case,
    list(call = as_text(call), epsilon = unname(fit$epsilon)),
    list(n_truncated = sum(rowSums(scores < min(fit$gbound)) > 0)),
    lapply(estimates[c("EY0", "EY1", "ATE", "ATT")], plain)
  )
  if (binary) {
    for (key in c("RR", "OR")) {
      result[[key]] <- ratio(estimates[[key]]$log.psi, sqrt(estimates[[key]]$var.log.psi))
    }
  }
  if (!is.null(spec$weights)) result$ATT_one_step <- one_step_att(fit, d, spec)
  if (!is.null(spec$weights) || !is.null(spec$id)) {
    result$se_centred <- centred_errors(fit, d, spec, binary)
    if (!identical(spec$id, "cluster")) stopifnot(all.equal(result$se_centred$ATE, result$ATE$se))
  }
  result
}

write_tmle <- function(name, cases) {
  inputs <- unique(sapply(cases, `[[`, "input"))
  results <- lapply(cases, tmle_case)
  write_result(name, "tmle", inputs, conventions = TMLE_CONVENTIONS, cases = results)
}

lecture_models <- list(
  main_terms_outcome = model("lecture.csv", "A+X1+X2+X3", "X1+X2+X3"),
  omitted_outcome = model("lecture.csv", "A+X1+X2", "X1+X2+X3"),
  omitted_exposure = model("lecture.csv", "A+X1+X2+X3+A:X3", "X1+X2"),
  correct = model("lecture.csv", "A+X1+X2+X3+A:X3", "X1+X2+X3")
)
write_tmle("tmle_lecture", lecture_models)

real <- function(outcome) {
  terms <- paste(SPECS$lalonde$covariates, collapse = "+")
  model("lalonde.csv", paste0("A+", terms), terms, Y = outcome, A = "treat")
}
write_tmle("tmle_real", list(lalonde_continuous = real("re78"), lalonde_binary = real("employed")))

simulated <- function(table, ...) {
  model(paste0(table, ".csv"), "A+W1+W2+W3+W4+W5+A:W4", "W1+W2+W3+W4+W5", ...)
}
sampled <- function(...) simulated("binary_weighted_clustered", ...)
write_tmle("tmle_simulated", list(
  binary = simulated("binary"),
  binary_target_gwt = simulated("binary", target_gwt = TRUE),
  binary_no_truncation = simulated("binary", gbound = 1e-9),
  continuous = simulated("binary", Y = "Yc"),
  missing = simulated("binary_missing", Delta = "A+W1+W4"),
  missing_continuous = simulated("binary_missing", Y = "Yc", Delta = "A+W1+W4"),
  weights = sampled(weights = "w"),
  clusters_equal = sampled(id = "cluster_equal"),
  clusters_unequal = sampled(id = "cluster"),
  weights_clusters_equal = sampled(weights = "w", id = "cluster_equal"),
  weights_clusters_unequal = sampled(weights = "w", id = "cluster"),
  poor_overlap = simulated("binary_poor_overlap"),
  poor_overlap_gbound_025 = simulated("binary_poor_overlap", gbound = 0.025)
))

d <- read_input("lecture.csv")
super_learner <- quote({
  set.seed(1)
  learners <- c("SL.mean", "SL.glm", "SL.glm.interaction")
  tmle(d$Y, d$A, d[c("X1", "X2", "X3")], Q.SL.library = learners, g.SL.library = learners)
})
ate <- eval(super_learner)$estimates$ATE
write_result(
  "tmle_lecture_loose", c("tmle", "SuperLearner"), "lecture.csv",
  super_learner = list(
    call = sapply(as.list(super_learner)[-1], as_text), ATE = difference(ate$psi, sqrt(ate$var.psi))
  )
)

simple_case <- function(case) {
  d <- read_input(case$input)
  y <- d$Y
  a <- d$A
  n <- nrow(d)
  arms <- cbind(1 - a, a)
  binary <- all(y %in% 0:1)

  family <- if (binary) binomial() else gaussian()
  outcome_fit <- tight_glm(reformulate(case$spec$Q, "Y"), family, d)
  x <- model.matrix(outcome_fit)
  x_at <- lapply(0:1, function(arm) model.matrix(reformulate(case$spec$Q), transform(d, A = arm)))
  predictions <- function(beta) sapply(x_at, function(at) family$linkinv(drop(at %*% beta)))
  q <- predictions(coef(outcome_fit))
  gcomp_influence <- stacked_influence(function(theta) {
    beta <- head(theta, -2)
    cbind(x * (y - family$linkinv(drop(x %*% beta))), sweep(predictions(beta), 2, tail(theta, 2)))
  }, c(coef(outcome_fit), colMeans(q)))

  method <- propensity_weights(d, reformulate(case$spec$g), rep(1, n), "ate")
  w <- method$weights(method$parameters)
  odds <- ifelse(a == 1, 0, w - 1) # a control's weight for the ATT, e / (1 - e)
  known <- lm(y ~ 0 + arms, weights = w)
  from_terms <- function(terms) contrasts_of(colMeans(terms), cov(terms) / n, binary)
  att_terms <- (a - odds) * (y - q[, 1]) / mean(a)

  list(
    input = case$input, spec = case$spec[c("Q", "g")],
    gcomp = contrasts_of(colMeans(q), crossprod(gcomp_influence), binary),
    aipw = from_terms(q + arms * w * (y - q)),
    ipw_horvitz_thompson = from_terms(arms * w * y),
    ipw_hajek_weights_known = contrasts_of(coef(known), sandwich::vcovHC(known, "HC0"), binary),
    ipw_hajek_stacked = weighted_effects(d, "Y", method, rep(1, n)),
    ess = effective_sizes(w, a),
    att = list(
      gcomp = mean((q[, 2] - q[, 1])[a == 1]),
      ipw_hajek = mean(y[a == 1]) - weighted.mean(y, odds),
      aipw = difference(mean(att_terms), sd(att_terms - a / mean(a) * mean(att_terms)) / sqrt(n))
    )
  )
}

cases <- setNames(lecture_models, paste0("lecture_", names(lecture_models)))
write_result(
  "gcomp_ipw_aipw", c("sandwich", "survey", "numDeriv"), c("lecture.csv", "binary.csv"),
  conventions = list(
    source = "Written out in estimators.R, with glm and no bound on the scores.",
    stacked = "gcomp and ipw_hajek_stacked allow for the fitted model, and divide by n.",
    known = "ipw_hajek_weights_known is HC0 of a weighted lm. The others use the sample variance."
  ),
  cases = lapply(c(cases, list(binary = simulated("binary"))), simple_case)
)
