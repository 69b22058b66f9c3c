# Means and contrasts under a survey design, and small-sample variances with few clusters.

suppressPackageStartupMessages(library(survey))

d <- read_input("nis_like.csv")
stopifnot(any(tapply(d$domain, d$HOSP_NIS, sum) == 0))
designs <- expression(
  whole <- svydesign(~HOSP_NIS, strata = ~NIS_STRATUM, weights = ~DISCWT, data = d),
  lonely <- svydesign(~HOSP_NIS, strata = ~STRATUM_LONELY, weights = ~DISCWT, data = d),
  risks <- svyby(~DIED, ~A, subset(whole, domain == 1), svymean, covmat = TRUE)
)
invisible(eval(designs))

survey_case <- function(call, scale = difference, lonely_rule = "fail") {
  previous <- options(survey.lonely.psu = lonely_rule)
  on.exit(options(previous))
  result <- eval(call)
  c(call = as_text(call), survey.lonely.psu = lonely_rule, scale(coef(result), c(SE(result))))
}

cases <- list(
  overall_mean_DIED = survey_case(quote(svymean(~DIED, whole))),
  domain_mean_DIED = survey_case(quote(svymean(~DIED, subset(whole, domain == 1)))),
  domain_mean_LOS = survey_case(quote(svymean(~LOS, subset(whole, domain == 1)))),
  risk_difference = survey_case(quote(svycontrast(risks, c(-1, 1)))),
  risk_ratio = survey_case(quote(svycontrast(risks, quote(log(`1` / `0`)))), ratio)
)
for (rule in c("adjust", "certainty", "average")) {
  call <- quote(svymean(~DIED, subset(lonely, domain == 1)))
  cases[[paste0("lonely_", rule)]] <- survey_case(call, lonely_rule = rule)
}
write_result(
  "survey", "survey", "nis_like.csv",
  input = "nis_like.csv", design = sapply(designs, as_text), cases = cases
)

# CR2 is the bias-reduced cluster variance, with Bell and McCaffrey's degrees of freedom.
d <- read_input("few_clusters.csv")

cr2 <- function(treatment, cluster) {
  call <- bquote(estimatr::lm_robust(
    Yc ~ .(as.name(treatment)), d,
    clusters = .(as.name(cluster)), se_type = "CR2"
  ))
  fit <- eval(call)
  c(
    call = as_text(call), difference(coef(fit)[2], fit$std.error[2]), df = unname(fit$df[2]),
    list(ci = unname(c(fit$conf.low[2], fit$conf.high[2])))
  )
}

welch <- function(call) {
  test <- eval(call) # of the controls' mean less the treated's
  c(
    call = as_text(call), difference(diff(test$estimate), test$stderr),
    df = unname(test$parameter), list(ci = -rev(c(test$conf.int)))
  )
}

write_result(
  "few_clusters", "estimatr", "few_clusters.csv",
  input = "few_clusters.csv",
  cases = list(
    cr2_within = cr2("A", "cluster"),
    cr2_between = cr2("A_between", "cluster"),
    cr2_within_equal = cr2("A_within_equal", "cluster_equal"),
    cr2_between_equal = cr2("A_between_equal", "cluster_equal"),
    welch_rows = welch(quote(t.test(Yc ~ A, d))),
    welch_cluster_means = welch(quote(
      t.test(Yc ~ A_between_equal, aggregate(Yc ~ cluster_equal + A_between_equal, d, mean))
    ))
  )
)
