# Times an R package on the arrays in a folder. external.py describes the files.
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
setwd(arguments[2])
package <- switch(task, path = , positive = , cv = "glmnet", subset = "leaps", task)
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)

read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
n <- length(y)
X <- if (file.exists("X")) matrix(read("X"), n) else if (file.exists("data")) Matrix::sparseMatrix(
  i = read("indices"), p = read("indptr"), x = read("data"),
  dims = c(n, length(read("indptr")) - 1), index1 = FALSE
)

run <- switch(task,
  path = {
    alphas <- read("alphas")
    ratio <- read("ratio")
    function() glmnet(X, y, alpha = ratio, lambda = alphas, standardize = FALSE)
  },
  positive = {
    alphas <- read("alphas")
    function() glmnet(X, y, lambda = alphas, lower.limits = 0, standardize = FALSE)
  },
  hqreg = {
    alphas <- read("alphas")
    M <- read("M")
    function() hqreg_raw(X, y, "huber", gamma = M, lambda = alphas)
  },
  hdqr = {
    alphas <- read("alphas")
    function() hdqr(X, y, 0.5, lambda = alphas, standardize = FALSE)
  },
  cv = {
    alphas <- read("alphas")
    folds <- read("folds") + 1
    function() cv.glmnet(X, y, lambda = alphas, foldid = folds, standardize = FALSE)$glmnet.fit
  },
  subset = function() regsubsets(X, y, nvmax = ncol(X), method = "exhaustive", really.big = TRUE),
  sparsegl = {
    alphas <- read("alphas")
    labels <- read("labels") + 1
    share <- read("share")
    function() sparsegl(X, y, labels, lambda = alphas, asparse = share, standardize = FALSE)
  },
  genlasso = {
    halves <- read("halves")
    function() coef(fusedlasso1d(y, X = X, minlam = min(halves)), lambda = halves)
  },
  glmgen = {
    halves <- read("halves")
    degree <- read("order") - 1
    function() trendfilter(seq_len(n), y, k = degree, lambda = halves)
  }
)

clock <- read("clock")
now <- if (clock[1] == 1) function() sum(proc.time()[1:2]) else function() as.numeric(Sys.time())
times <- c()
while (sum(times) < clock[2] && length(times) < clock[3]) {
  start <- now()
  fit <- run()
  times <- c(times, now() - start)
}
if (task == "hdqr") fit$beta <- rbind(fit$b0, fit$beta)  # the intercept first, as hqreg has it
answer <- if (task == "subset") summary(fit)$rss else as.vector(as.matrix(fit$beta))
writeBin(c(min(times), answer), "answer")
