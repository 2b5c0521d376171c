# Times robustHD's sparse LTS, with its tuning, on the arrays in a folder. external.py describes the files.
setwd(commandArgs(trailingOnly = TRUE)[1])
if (!suppressMessages(require(robustHD, quietly = TRUE))) quit(status = 3)

read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
X <- matrix(read("X"), length(y))
set.seed(0)
time <- system.time(fit <- sparseLTS(X, y, lambda = read("fractions"), mode = "fraction", crit = "BIC"))
writeBin(c(sum(time[1:2]), unname(coef(fit))[-1]), "answer")
