# Reading inputs, writing results, and the statistics that several scripts need.

DIGITS <- 10 # significant digits stored; the tests compare six
SAMPLED_ROWS <- 25 # rows whose weights are stored; the effects depend on all the others

read_input <- function(name) read.csv(file.path(input_folder, name))

# Writes expected/NAME.json with a line for each entry and each case, so that a diff can be read.
write_result <- function(name, packages, tables, ...) {
  json <- function(x) {
    jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(DIGITS), null = "null", na = "null")
  }
  object <- function(keys, values) {
    paste0("{\n", paste0('"', keys, '":', values, collapse = ",\n"), "\n}")
  }
  versions <- sapply(packages, function(p) packageDescription(p)$Version, simplify = FALSE)
  md5 <- as.list(setNames(tools::md5sum(file.path(input_folder, tables)), tables))
  entries <- list(versions = c(R = format(getRversion()), versions), md5 = md5, ...)
  values <- sapply(entries, json)
  if (!is.null(entries$cases)) {
    values["cases"] <- object(names(entries$cases), sapply(entries$cases, json))
  }
  writeLines(object(names(entries), values), file.path(here, "expected", paste0(name, ".json")))
}

as_text <- function(call) gsub("\\s+", " ", deparse1(call))

# A GLM converged to rounding error. The second fit starts at the solution, because sandwich reads
# the working weights of the step before the last.
tight_glm <- function(formula, family, data, weights = rep(1, nrow(data))) {
  fit <- function(start) {
    control <- glm.control(epsilon = 1e-14, maxit = 100)
    do.call(glm, list(formula, family, data, weights = weights, start = start, control = control))
  }
  fit(coef(fit(NULL)))
}

difference <- function(estimate, se) list(est = unname(estimate), se = unname(se))
ratio <- function(log_estimate, se) list(est = exp(unname(log_estimate)), se_log = unname(se))

# The contrasts of two means, control first, by the delta method.
contrasts_of <- function(means, covariance, binary) {
  se <- function(slopes) sqrt(drop((slopes * c(-1, 1)) %*% covariance %*% (slopes * c(-1, 1))))
  means <- unname(means)
  result <- list(
    EY0 = list(est = means[1]), EY1 = list(est = means[2]), diff = difference(diff(means), se(1))
  )
  if (binary) {
    result$RR <- ratio(diff(log(means)), se(1 / means))
    result$OR <- ratio(diff(qlogis(means)), se(1 / (means * (1 - means))))
  }
  result
}

# M-estimation with a numerical Jacobian. `equations(theta)` has a row for each unit and a column
# for each parameter, and its columns sum to 0 at `theta`. Returns each unit's influence on the
# last two parameters, which are the arms' means; their cross-product is the sandwich variance.
stacked_influence <- function(equations, theta) {
  stopifnot(max(abs(colMeans(equations(theta)))) < 1e-9)
  jacobian <- numDeriv::jacobian(function(t) colSums(equations(t)), theta)
  influence <- -equations(theta) %*% t(solve(jacobian))
  influence[, length(theta) - 1:0]
}

effective_size <- function(weights) sum(weights)^2 / sum(weights^2)

effective_sizes <- function(weights, a) {
  list(treated = effective_size(weights[a == 1]), control = effective_size(weights[a == 0]))
}

# The first rows' weights, each as a share of its arm's total, since packages scale them freely.
first_shares <- function(weights, a) {
  head(unname(weights / ave(weights, a, FUN = sum)), SAMPLED_ROWS)
}
