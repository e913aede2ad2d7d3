# First-component weights of one of the MOSS paper's methods on many draws: Rscript baselines.R METHOD JSON.

here <- dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(here, "..", "benchmarks", "paper_methods.R"))

method <- methods[[arguments[1]]]
need(method[[1]])
weights <- lapply(spec$draws, function(draw) {
  spec$raw <<- as.list(setNames(paste0(draw, "_", seq_along(spec$sizes)), names(spec$sizes)))
  set.seed(1)
  unname(method[[2]](in_memory())$weights)
})
cat("\nRESULT ", jsonlite::toJSON(list(weights = weights), digits = 10), "\n", sep = "")
