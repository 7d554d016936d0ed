project:
  type: website
  output-dir: _docs

format:
  html:
    css: styles.css
    toc: true
    toc-depth: 3
    html-math-method: mathml # needs no network
    code-overflow: scroll
    highlight-style: a11y
    grid:
      sidebar-width: 280px
      body-width: 820px
      margin-width: 260px

website:
  title: stablecp
  page-navigation: true
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Overview
        href: index.ipynb
      - section: Guides
        contents:
          - guides/quickstart.ipynb
          - guides/choosing.ipynb
          - guides/table.ipynb
          - guides/adaptive.ipynb
          - guides/prices.ipynb
          - guides/bounds.ipynb
          - guides/digits.ipynb
          - guides/segments.ipynb
          - guides/shift.ipynb
          - guides/patients.ipynb
          - guides/drift.ipynb
          - guides/guarantee.ipynb
          - guides/migrating.ipynb
          - guides/saving.ipynb
          - guides/large_jobs.ipynb
          - guides/benchmarks.ipynb
      - section: API reference
        contents:
          - reference.ipynb
          - reference/StableConformalRegressor.qmd
          - reference/StableConformalClassifier.qmd
          - reference/ReplaceOneConformalRegressor.qmd
          - reference/SplitConformalRegressor.qmd
          - reference/SplitConformalClassifier.qmd
          - reference/CrossConformalRegressor.qmd
          - reference/CrossConformalClassifier.qmd
          - reference/FullConformalRegressor.qmd
          - reference/FullConformalClassifier.qmd
          - reference/OnlineConformalRegressor.qmd
          - reference/AutoRegressor.qmd
          - reference/AutoClassifier.qmd
          - reference/TunedRidge.qmd
          - reference/TunedKernelRidge.qmd
          - reference/HuberRidge.qmd
          - reference/LADRidge.qmd
          - reference/QuantileRidge.qmd
          - reference/OneHotRidge.qmd
          - reference/QuantilePair.qmd
          - reference/LinearOptimum.qmd
          - reference/KernelOptimum.qmd
          - reference/LogisticOptimum.qmd
          - reference/LastStage.qmd
          - reference/load.qmd
          - reference/stablecp.evaluation.qmd
          - reference/stablecp.plots.qmd
          - reference/stablecp.core.qmd
      - glossary.ipynb
      - section: The talk
        contents:
          - why.ipynb
          - core/quantiles.ipynb
          - core/conformity.ipynb
          - numerics/search.ipynb
          - numerics/rounded_labels.ipynb
          - estimators/full.ipynb
          - estimators/split.ipynb
          - estimators/cross.ipynb
          - core/stability.ipynb
          - core/bounds.ipynb
          - estimators/replace_one.ipynb
          - estimators/audits.ipynb
          - experiments/conformity.ipynb
          - experiments/methods.ipynb
          - experiments/penalty.ipynb
      - section: Ranking the scores
        contents:
          - ranking/calibration.ipynb
          - ranking/questions.ipynb
          - ranking/brackets.ipynb
          - ranking/bands.ipynb
          - ranking/sweep.ipynb
          - ranking/refits.ipynb
          - ranking/fixed.ipynb
      - section: Least squares
        contents:
          - families/least_squares/plain.ipynb
          - families/protocol.ipynb
          - families/optimum.ipynb
          - numerics/spectral.ipynb
          - ranking/limits.ipynb
          - families/least_squares/smoothers.ipynb
          - families/least_squares/kernels.ipynb
          - ranking/rays.ipynb
          - ranking/lines.ipynb
          - ranking/leverage.ipynb
      - section: Tuning inside the guarantee
        contents:
          - families/choices.ipynb
          - wrappers/choices.ipynb
          - families/least_squares/likelihood.ipynb
          - families/least_squares/tuned.ipynb
          - numerics/envelope.ipynb
          - families/least_squares/windows.ipynb
          - families/least_squares/grids.ipynb
          - families/least_squares/tuning.ipynb
          - families/least_squares/leave_one_out.ipynb
          - families/least_squares/family.ipynb
      - section: The lasso
        contents:
          - ranking/pieces.ipynb
          - ranking/paths.ipynb
          - numerics/updates.ipynb
          - numerics/zones.ipynb
          - families/lasso/homotopy.ipynb
          - families/lasso/dual.ipynb
          - families/lasso/stopping.ipynb
          - families/lasso/certificate.ipynb
          - families/lasso/family.ipynb
      - section: Huber and quantile regression
        contents:
          - families/clipped/losses.ipynb
          - numerics/solvers.ipynb
          - families/clipped/model.ipynb
          - families/clipped/curvature.ipynb
          - ranking/cells.ipynb
          - families/clipped/enclosure.ipynb
          - families/clipped/refinement.ipynb
          - families/clipped/jumps.ipynb
          - families/clipped/certificate.ipynb
          - families/clipped/thresholds.ipynb
          - families/clipped/family.ipynb
      - section: Least absolute deviation
        contents:
          - families/lad/plain.ipynb
          - families/lad/interior.ipynb
          - families/lad/model.ipynb
          - families/lad/pivots.ipynb
          - families/lad/refits.ipynb
          - ranking/tails.ipynb
          - families/lad/paths.ipynb
          - families/lad/certificate.ipynb
          - families/lad/family.ipynb
      - section: Sets of classes
        contents:
          - ranking/labels.ipynb
          - families/linear_classifier.ipynb
          - families/one_hot/model.ipynb
          - families/one_hot/refits.ipynb
          - families/one_hot/certificate.ipynb
          - families/one_hot/family.ipynb
          - families/logistic/softmax.ipynb
          - families/logistic/concordance.ipynb
          - families/logistic/trials.ipynb
          - families/logistic/refinement.ipynb
          - families/logistic/certificate.ipynb
          - families/logistic/family.ipynb
      - section: Pipelines
        contents:
          - wrappers/procedure.ipynb
          - wrappers/targets.ipynb
          - wrappers/rounding.ipynb
          - numerics/lattice.ipynb
          - numerics/anchors.ipynb
          - wrappers/keyed.ipynb
          - wrappers/scalers.ipynb
          - wrappers/levels.ipynb
          - wrappers/imputers.ipynb
          - wrappers/encoders.ipynb
          - wrappers/columns.ipynb
          - wrappers/kinds.ipynb
          - wrappers/freezing.ipynb
          - wrappers/stages.ipynb
          - wrappers/steps.ipynb
          - wrappers/dispatch.ipynb
      - section: The default models
        contents:
          - families/auto/kernels.ipynb
          - families/auto/columns.ipynb
          - families/auto/weights.ipynb
          - families/auto/large.ipynb
          - families/auto/model.ipynb
          - wrappers/auto.ipynb
          - estimators/defaults.ipynb
      - section: Any model, from one fit
        contents:
          - wrappers/reserve.ipynb
          - families/learnt/trees.ipynb
          - families/learnt/columns.ipynb
          - families/learnt/routes.ipynb
          - wrappers/last_stage.ipynb
          - wrappers/searches.ipynb
          - wrappers/noise.ipynb
          - wrappers/reserved_noise.ipynb
      - section: More on split and cross
        contents:
          - estimators/fitting.ipynb
          - estimators/pair.ipynb
          - estimators/scores.ipynb
          - ranking/rescaled.ipynb
          - estimators/folds.ipynb
          - estimators/heldout.ipynb
          - estimators/online.ipynb
      - section: Inside the package
        contents:
          - tables/rows.ipynb
          - tables/matrix.ipynb
          - tables/order.ipynb
          - numerics/allowances.ipynb
          - numerics/blocks.ipynb
          - numerics/memo.ipynb
          - families/base.ipynb
          - estimators/validation.ipynb
          - estimators/columns.ipynb
          - estimators/levels.ipynb
          - estimators/guarantees.ipynb
          - estimators/chunks.ipynb
          - estimators/answers.ipynb
          - estimators/base.ipynb
          - estimators/stable.ipynb
          - estimators/regressor.ipynb
          - estimators/classifier.ipynb
          - estimators/refitting.ipynb
          - estimators/loading.ipynb
          - estimators/metrics.ipynb
          - evaluation.ipynb
          - plots.ipynb
          - online_plot.ipynb
          - package/demo.ipynb
          - package/names.ipynb
          - package/core_names.ipynb
          - package/pages.ipynb
