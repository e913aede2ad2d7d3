# Jobs of the R peers: Rscript peers.R JOB JSON. Loading the data is not timed.

here <- dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(here, "paper_methods.R"))

jobs <- c(
  lapply(methods, function(method) function() {
    need(method[[1]])
    blocks <- in_memory()
    function() method[[2]](blocks)
  }),
  moss_file_backed = function() {
    need("MOSS", "bigstatsr")
    blocks <- file_backed()
    function() run_moss(blocks)
  },
  bigstatsr = function() {
    need("bigstatsr")
    x <- bigstatsr::FBM(spec$n, sum(unlist(spec$sizes)))
    done <- 0
    for (block in file_backed()) {
      for (columns in split(seq_len(ncol(block)), seq_len(ncol(block)) %/% 256)) x[, done + columns] <- block[, columns]
      done <- done + ncol(block)
    }
    function() list(values = bigstatsr::big_randomSVD(x, bigstatsr::big_scale(), k = spec$k)$d)
  },
  pma = function() {
    need("PMA")
    blocks <- in_memory()
    function() {
      tuned <- PMA::MultiCCA.permute(blocks, trace = FALSE)
      PMA::MultiCCA(blocks, penalty = tuned$bestpenalties, ws = tuned$ws.init)
      list()
    }
  },
  moss_radius = function() {
    need("MOSS", "dbscan", "cluster")
    points <- as.matrix(read.csv(spec$points, header = FALSE))
    function() list(clusters = max(MOSS:::dbscan_SH(points, eps_res = 100, eps_range = c(0, 4))$cluster))
  }
)

set.seed(1)
work <- jobs[[arguments[1]]]()
times <- c()
# File-backed MOSS overwrites its input, so it runs once. Other short jobs are repeated, as the Python ones are.
repeats <- if (arguments[1] == "moss_file_backed") 1 else if (is.null(spec$repeats)) 7 else spec$repeats
while (sum(times) < 2 && length(times) < repeats) {
  times <- c(times, system.time(result <- work(), gcFirst = FALSE)[["elapsed"]])
}
result$weights <- NULL
result <- c(list(seconds = jsonlite::unbox(median(times))), lapply(result, unname))
cat("\nRESULT ", jsonlite::toJSON(result, digits = 10), "\n", sep = "")
