# Usage: Rscript peers.R JOB TABLE.csv [HELD_OUT.csv]. Prints the peer's name, seconds and a result.
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
d <- data.table::fread(arguments[2], data.table = FALSE)
covariates <- setdiff(names(d), c("A", "Y"))
package <- switch(job, matchit = , full = "MatchIt", raking = "survey", "tmle")
suppressMessages(library(package, character.only = TRUE))
learners <- c("SL.glm", "SL.glmnet", "SL.ranger")
set.seed(0)

seconds <- system.time(result <- switch(job,
  matchit = {
    kept <- matchit(reformulate(covariates, "A"), data = d)$weights > 0
    mean(d$Y[kept & d$A == 1]) - mean(d$Y[kept & d$A == 0])
  },
  full = matchit(reformulate(covariates, "A"), data = d, method = "full"),
  raking = {
    controls <- svydesign(~1, weights = ~1, data = d[d$A == 0, ])
    totals <- c(`(Intercept)` = 1, colMeans(d[d$A == 1, covariates])) * sum(d$A == 0)
    raked <- calibrate(controls, reformulate(covariates), totals, calfun = "raking")
    mean(d$Y[d$A == 1]) - weighted.mean(d$Y[d$A == 0], weights(raked))
  },
  tmle = tmle(d$Y, d$A, d[covariates], family = "binomial", cvQinit = FALSE, evalATT = FALSE,
              Qform = reformulate(c("A", covariates), "Y"),
              gform = reformulate(covariates, "A"))$estimates$ATE$psi,
  super_learner = tmle(d$Y, d$A, d[covariates], family = "binomial", V.Q = 5, V.g = 5, evalATT = FALSE,
                       Q.SL.library = learners, g.SL.library = learners)
))[["elapsed"]]

if (job == "full") {  # the total distance within the groups
  groups <- split(data.frame(score = result$distance, A = d$A), result$subclass)
  result <- sum(sapply(groups, \(g) sum(abs(outer(g$score[g$A == 1], g$score[g$A == 0], "-")))))
}
if (job == "super_learner") {
  held_out <- data.table::fread(arguments[3], data.table = FALSE)
  inputs <- c("A", covariates)
  fit <- SuperLearner(d$Y, d[inputs], held_out[inputs], binomial(), learners, cvControl = list(V = 5))
  result <- mean((fit$SL.predict - held_out$Y)^2)
}
cat(sprintf("\n%s %s,%f,%.10f\n", package, packageVersion(package), seconds, result))
