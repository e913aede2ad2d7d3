# What the R jobs share: their arguments (JOB JSON), their data, and the methods of the MOSS paper.

need <- function(...) {
  for (package in c(...)) {
    if (!requireNamespace(package, quietly = TRUE)) {
      cat("ABSENT\n")
      quit(status = 0)
    }
  }
}
need("jsonlite")
arguments <- commandArgs(trailingOnly = TRUE)
spec <- jsonlite::fromJSON(arguments[2])

fill <- function(name, target) {
  file <- file(spec$raw[[name]], "rb")
  on.exit(close(file))
  step <- max(1, 2^22 %/% spec$n)
  for (first in seq(1, ncol(target), by = step)) {
    columns <- first:min(first + step - 1, ncol(target))
    target[, columns] <- readBin(file, "double", spec$n * length(columns), size = 4)
  }
  target
}
in_memory <- function() {
  sapply(names(spec$raw), simplify = FALSE, function(name) {
    labels <- list(paste0("s", seq_len(spec$n)), paste0(name, seq_len(spec$sizes[[name]])))
    fill(name, matrix(0, spec$n, spec$sizes[[name]], dimnames = labels))
  })
}
file_backed <- function() {
  sapply(names(spec$raw), simplify = FALSE, function(name) fill(name, bigstatsr::FBM(spec$n, spec$sizes[[name]])))
}
stacked <- function(blocks) scale(do.call(cbind, blocks))

# The methods of the MOSS paper. Each takes the blocks; those that rank features return a weight for each.
run_moss <- function(blocks) {
  fit <- MOSS::moss(blocks, method = "pca", K.X = spec$k, nu.v = spec$keep, verbose = FALSE)
  list(values = fit$dense$d, weights = as.matrix(fit$dense$v)[, 1])
}
methods <- list(
  moss = list(c("MOSS", "irlba"), run_moss),
  mixomics = list("mixOmics", function(blocks) {
    x <- stacked(blocks)
    keep <- if (is.null(spec$keep)) ncol(x) else spec$keep
    list(weights = mixOmics::spca(x, ncomp = spec$k, keepX = rep(keep, spec$k))$rotation[, 1])
  }),
  nmf = list("NMF", function(blocks) {
    suppressMessages(library(NMF))
    x <- stacked(blocks)
    loadings <- NMF::coef(NMF::nmf(x - min(x), 2, seed = 1))
    list(weights = loadings[1, ] - loadings[2, ])
  }),
  snf = list("SNFtool", function(blocks) {
    blocks <- lapply(blocks, scale)
    fused <- SNFtool::SNF(lapply(blocks, function(x) SNFtool::affinityMatrix(sqrt(pmax(SNFtool::dist2(x, x), 0)))))
    groups <- SNFtool::spectralClustering(fused, 2)
    list(weights = cor(stacked(blocks), groups)[, 1])
  }),
  icluster = list("iCluster", function(blocks) {
    fit <- iCluster::iCluster(lapply(blocks, scale), k = spec$k + 1, lambda = rep(0.01, length(blocks)))
    list(weights = as.matrix(fit$W)[, 1])
  }),
  omicspls = list("OmicsPLS", function(blocks) {
    fit <- OmicsPLS::o2m(stacked(blocks[1]), stacked(blocks[-1]), spec$k, 0, 0)
    list(weights = c(fit$W.[, 1], fit$C.[, 1]))
  })
)
