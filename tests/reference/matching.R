# MatchIt's matches, their balance, and the effects in the matched rows.

library(MatchIt)

MATCHING_PACKAGES <- c("MatchIt", "optmatch", "Matching", "sandwich", "marginaleffects")
OPTMATCH_TOLERANCE <- 1e-9 # optmatch rounds the distances, by default to about 1e-3

MATCHING_CONVENTIONS <- list(
  rows = "Counted from 0. A pair is a treated row and then its controls, the nearest first.",
  balance = "summary() of the match. An SMD's denominator comes from the unmatched rows.",
  effects = paste(
    "lm, or glm with a log or logit link, on match_data() with its weights.",
    "vcovCL by subclass for pairs without replacement and for full matching, else vcovHC(HC3).",
    "rr_adjusted is avg_comparisons(comparison = 'lnratioavg') of a logistic glm, on the treated."
  )
)

SPECS <- list(
  binary = list(
    treatment = "A", covariates = paste0("W", 1:5), exact = "W4+W5",
    continuous_outcome = "Yc", binary_outcome = "Y"
  ),
  lalonde = list(
    treatment = "treat",
    covariates = c("age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"),
    exact = "marr+nodegree", continuous_outcome = "re78", binary_outcome = "employed"
  )
)

one_sided <- function(terms) reformulate(terms, env = globalenv())
caliper <- list(link = "linear.logit", caliper = 0.2)

pair_options <- function(spec) {
  optimal <- list(method = "optimal", tol = OPTMATCH_TOLERANCE)
  list(
    nearest_largest = list(m.order = "largest"),
    nearest_smallest = list(m.order = "smallest"),
    nearest_data = list(m.order = "data"),
    nearest_closest = list(m.order = "closest"),
    logit_largest = list(link = "linear.logit", m.order = "largest"),
    caliper_largest = c(caliper, m.order = "largest"),
    caliper_closest = c(caliper, m.order = "closest"),
    replacement = list(replace = TRUE),
    ratio2 = list(ratio = 2, m.order = "largest"),
    ratio2_caliper = c(caliper, ratio = 2, m.order = "largest"),
    exact_nearest = list(exact = one_sided(spec$exact), m.order = "largest"),
    mahalanobis = list(distance = "mahalanobis", m.order = "data"),
    mahalanobis_closest = list(distance = "mahalanobis", m.order = "closest"),
    mahalanobis_in_caliper = c(caliper, mahvars = one_sided(spec$covariates), m.order = "largest"),
    euclidean = list(distance = "euclidean", m.order = "data"),
    optimal = optimal,
    optimal_mahalanobis = c(optimal, distance = "mahalanobis")
  )
}

run_matchit <- function(d, spec, options) {
  formula <- reformulate(spec$covariates, spec$treatment)
  call <- as.call(c(quote(matchit), formula, data = quote(d), options))
  list(match = eval(call), call = as_text(call))
}

# The distances that a match used, with a row for each treated unit and a column for each control.
distances <- function(m, d, spec, options) {
  formula <- reformulate(spec$covariates, spec$treatment)
  if (identical(options$distance, "euclidean")) {
    euclidean_dist(formula, d)
  } else if (identical(options$distance, "mahalanobis") || !is.null(options$mahvars)) {
    mahalanobis_dist(formula, d)
  } else {
    abs(outer(m$distance[m$treat == 1], m$distance[m$treat == 0], "-"))
  }
}

balance_of <- function(m, spec) {
  tables <- summary(m, pair.dist = FALSE)
  before <- tables$sum.all[spec$covariates, ]
  after <- (if (m$info$method == "subclass") tables$sum.across else tables$sum.matched)
  after <- after[spec$covariates, ]
  list(
    smd_before = unname(before[, "Std. Mean Diff."]),
    smd_after = unname(after[, "Std. Mean Diff."]),
    variance_ratio = unname(after[, "Var. Ratio"]),
    ks = unname(after[, "eCDF Max"])
  )
}

effects_of <- function(m, d, spec, clustered, adjusted = FALSE) {
  rows <- match_data(m, data = d)
  a <- spec$treatment
  covariance <- function(fit) {
    if (clustered) sandwich::vcovCL(fit, cluster = rows$subclass) else sandwich::vcovHC(fit, "HC3")
  }
  linear <- function(outcome, terms = a) {
    fit <- lm(reformulate(terms, outcome), rows, weights = weights)
    difference(coef(fit)[a], sqrt(covariance(fit)[a, a]))
  }
  generalised <- function(family, terms = a) {
    tight_glm(reformulate(terms, spec$binary_outcome), family, rows, rows$weights)
  }
  ratio_of <- function(fit) ratio(coef(fit)[a], sqrt(covariance(fit)[a, a]))
  result <- list(
    att_continuous = linear(spec$continuous_outcome),
    risk_difference = linear(spec$binary_outcome),
    risk_ratio = ratio_of(generalised(quasipoisson)),
    odds_ratio = ratio_of(generalised(quasibinomial))
  )
  if (adjusted) {
    result$att_continuous_adjusted <- linear(spec$continuous_outcome, c(a, spec$covariates))
    fit <- generalised(quasibinomial, c(a, spec$covariates))
    average <- marginaleffects::avg_comparisons(
      fit,
      variables = a, comparison = "lnratioavg", vcov = covariance(fit),
      newdata = rows[rows[[a]] == 1, ], numderiv = "richardson"
    )
    result$rr_adjusted <- ratio(average$estimate, average$std.error)
  }
  result
}

pair_case <- function(options, d, spec) {
  run <- run_matchit(d, spec, options)
  m <- run$match
  # For the ATC the controls choose, so match.matrix has a row for each control.
  reversed <- m$estimand == "ATC"
  gaps <- distances(m, d, spec, options)
  if (reversed) gaps <- t(gaps)
  choosers <- rownames(m$match.matrix)[!is.na(m$match.matrix[, 1])]
  chosen <- lapply(choosers, function(row) na.omit(m$match.matrix[row, ]))
  c(
    list(
      call = run$call,
      n_treated_matched = sum(m$weights[m$treat == 1] > 0),
      n_controls_matched = sum(m$weights[m$treat == 0] > 0),
      control_ess = effective_size(m$weights[m$treat == 0]),
      caliper_width = if (!is.null(m$caliper)) unname(m$caliper),
      total_distance = sum(unlist(Map(function(i, j) gaps[i, j], choosers, chosen))),
      balance = balance_of(m, spec),
      pairs = unname(Map(function(i, j) as.integer(c(i, j)) - 1L, choosers, chosen))
    ),
    effects_of(m, d, spec, clustered = !isTRUE(options$replace), adjusted = !reversed)
  )
}

abadie_imbens <- function(d, spec, score) {
  call <- quote(Matching::Match(
    d[[spec$continuous_outcome]], d[[spec$treatment]], score,
    estimand = "ATT", replace = TRUE, distance.tolerance = 0
  ))
  fit <- eval(call)
  c(call = as_text(call), difference(drop(fit$est), fit$se))
}

pair_cases <- list()
for (name in names(SPECS)) {
  spec <- SPECS[[name]]
  input <- paste0(name, ".csv")
  d <- read_input(input)
  score <- unname(run_matchit(d, spec, list())$match$distance)
  if (name == "binary") stopifnot(!anyDuplicated(score)) else stopifnot(anyDuplicated(score) > 0)
  cases <- lapply(pair_options(spec), pair_case, d, spec)
  if (name == "binary") cases$replacement$abadie_imbens <- abadie_imbens(d, spec, score)
  pair_cases[[name]] <- cases
  write_result(
    paste0("match_", name), MATCHING_PACKAGES, input,
    input = input, conventions = MATCHING_CONVENTIONS, spec = spec,
    propensity = head(score, 100), cases = cases
  )
}

# The remaining cases use the table without ties.
spec <- SPECS$binary
d <- read_input("binary.csv")

write_cases <- function(name, cases) {
  write_result(
    name, MATCHING_PACKAGES, "binary.csv",
    input = "binary.csv", conventions = MATCHING_CONVENTIONS, spec = spec, cases = cases
  )
}

# MatchIt's order for the ATC is "smallest": the control least like the treated chooses first.
atc_options <- list(
  nearest_smallest = list(m.order = "smallest"),
  nearest_largest = list(m.order = "largest"),
  caliper_closest = c(caliper, m.order = "closest"),
  replacement = list(replace = TRUE),
  mahalanobis = list(distance = "mahalanobis", m.order = "data")
)
write_cases("match_atc", lapply(atc_options, function(options) {
  suppressWarnings(pair_case(c(options, estimand = "ATC"), d, spec)) # the treated run out
}))

subclass_case <- function(options, covariates = spec$covariates) {
  spec$covariates <- covariates
  run <- run_matchit(d, spec, options)
  m <- run$match
  c(
    list(
      call = run$call, covariates = covariates,
      subclass = match(m$subclass, unique(na.omit(m$subclass)), nomatch = 0),
      shares = first_shares(m$weights, m$treat), ess = effective_sizes(m$weights, m$treat),
      balance = balance_of(m, spec)
    ),
    effects_of(m, d, spec, clustered = options$method == "full")
  )
}

full <- list(method = "full", tol = OPTMATCH_TOLERANCE)
cases <- list()
for (estimand in c("att", "atc", "ate")) {
  add <- function(name, options, ...) {
    case <- subclass_case(c(options, estimand = toupper(estimand)), ...)
    cases[[paste(name, estimand, sep = "_")]] <<- case
  }
  add("subclass", list(method = "subclass", subclass = 6))
  add("sturges", list(method = "cem"), c("W1", "W3", "W4"))
  add("cutpoints", list(method = "cem", cutpoints = list(W1 = c(-1, 0, 0.5), W2 = 3, W3 = 2)))
  add("full_mahalanobis", c(full, distance = "mahalanobis"))
}
write_cases("match_subclasses", cases)

# On one score many full matchings share the least total distance, so only the total is stored.
full_options <- list(
  propensity = list(),
  logit = list(link = "linear.logit"),
  exact = list(exact = one_sided(spec$exact)),
  caliper = list(link = "linear.logit", caliper = 0.05),
  exact_caliper = c(caliper, exact = one_sided(spec$exact)),
  mahalanobis = list(distance = "mahalanobis"),
  mahalanobis_exact = list(distance = "mahalanobis", exact = one_sided(spec$exact)),
  mahalanobis_in_caliper = c(caliper, mahvars = one_sided(spec$covariates))
)
write_cases("match_full", lapply(full_options, function(options) {
  run <- run_matchit(d, spec, c(full, options))
  m <- run$match
  together <- outer(m$subclass[m$treat == 1], m$subclass[m$treat == 0], "==")
  list(
    call = run$call,
    total_distance = sum(distances(m, d, spec, options)[which(together)]),
    unmatched = I(unname(which(is.na(m$subclass))) - 1L)
  )
}))
