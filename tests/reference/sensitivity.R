# E-values and Rosenbaum bounds from their definitions, in base R. It uses the pairs of matching.R.

# A confounder with the risk ratio e for both treatment and outcome can bias a risk ratio by at
# most e^2 / (2e - 1) (VanderWeele and Ding 2017). The E-value is found here as that bound's root.
e_value <- function(risk_ratio) {
  bias <- max(risk_ratio, 1 / risk_ratio)
  uniroot(function(e) e^2 / (2 * e - 1) - bias, c(1, 100), tol = 1e-13)$root
}

# `ratios` is an estimate and its limits, on the scale of a risk ratio.
e_values <- function(ratios, null = 1) {
  limits <- ratios[2:3] / null
  nearest <- if (prod(log(limits)) <= 0) 1 else limits[which.min(abs(log(limits)))]
  list(evalue_point = e_value(ratios[1] / null), evalue_ci = e_value(nearest))
}

from_common_odds <- sqrt
from_common_hazards <- function(hr) (1 - 0.5^sqrt(hr)) / (1 - 0.5^sqrt(1 / hr))
from_difference <- function(estimate, se, sd) exp((0.91 * estimate + c(0, -1.78, 1.78) * se) / sd)

e_value_calls <- expression(
  e_values(c(0.8366231, 0.7312842, 0.9571356)),
  e_values(c(3.9, 1.8, 8.7)),
  e_values(c(0.8, 0.71, 0.91)),
  e_values(c(1.1, 0.9, 1.35)),
  e_values(c(2.5, 1.9, 3.3), null = 1.5),
  e_values(from_common_odds(c(1.47, 1.12, 1.93))),
  e_values(c(1.47, 1.12, 1.93)),
  e_values(from_common_hazards(c(0.56, 0.46, 0.69))),
  e_values(from_difference(-3.4, se = 0.33, sd = 6))
)

GAMMAS <- c(1, 1.25, 1.5, 2, 3)

rosenbaum <- function(name) {
  d <- read_input(paste0(name, ".csv"))
  pairs <- do.call(rbind, pair_cases[[name]]$caliper_largest$pairs) + 1
  differences <- function(outcome) {
    gaps <- d[pairs[, 1], outcome] - d[pairs[, 2], outcome]
    gaps[gaps != 0]
  }
  bounds <- function(p_value) {
    lowest <- 1 / (1 + GAMMAS)
    list(p_lower = sapply(lowest, p_value), p_upper = sapply(1 - lowest, p_value))
  }

  gaps <- differences(SPECS[[name]]$continuous_outcome)
  ranks <- rank(abs(gaps))
  statistic <- max(tapply(ranks, gaps > 0, sum))
  wilcoxon <- bounds(function(p) {
    pnorm(statistic, p * sum(ranks), sqrt(p * (1 - p) * sum(ranks^2)), lower.tail = FALSE)
  })
  two_sided <- wilcox.test(gaps, exact = FALSE, correct = FALSE)$p.value
  stopifnot(all.equal(wilcoxon$p_upper[1], two_sided / 2))

  signs <- differences(SPECS[[name]]$binary_outcome)
  mcnemar <- bounds(function(p) binom.test(max(table(signs)), length(signs), p, "greater")$p.value)
  list(gamma = GAMMAS, wilcoxon = wilcoxon, mcnemar = mcnemar)
}

write_result(
  "sensitivity", "MatchIt", c("binary.csv", "lalonde.csv"),
  conventions = list(
    source = "Written out in sensitivity.R.",
    rosenbaum = "One-sided, on the pairs of the case caliper_largest, without zero differences.",
    wilcoxon = "The normal approximation with no continuity correction.",
    mcnemar = "binom.test on the discordant pairs."
  ),
  evalues = lapply(e_value_calls, function(call) c(call = as_text(call), eval(call))),
  rosenbaum = sapply(names(SPECS), rosenbaum, simplify = FALSE)
)
