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
      - section: The talk
        contents:
          - why.ipynb
          - core/quantiles.ipynb
          - core/conformity.ipynb
          - core/search.ipynb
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
      - section: Exact sets by least squares
        contents:
          - certificates/protocol.ipynb
          - models/smoothers.ipynb
          - certificates/limits.ipynb
          - certificates/least_squares.ipynb
          - core/selection.ipynb
          - core/sweep.ipynb
          - models/kernels.ipynb
          - certificates/paths.ipynb
          - models/homotopy.ipynb
          - certificates/lasso.ipynb
      - section: Other losses
        contents:
          - models/losses.ipynb
          - certificates/curvature.ipynb
          - certificates/enclosure.ipynb
          - certificates/refinement.ipynb
          - certificates/staged.ipynb
          - certificates/huber.ipynb
          - certificates/lad_refits.ipynb
          - certificates/lad.ipynb
          - certificates/concordance.ipynb
          - certificates/logistic_refinement.ipynb
          - certificates/logistic.ipynb
      - section: Tuning and pipelines
        contents:
          - certificates/union.ipynb
          - models/tuned.ipynb
          - core/envelope.ipynb
          - certificates/windows.ipynb
          - certificates/tuning.ipynb
          - certificates/leave_one_out.ipynb
          - certificates/thresholds.ipynb
          - estimators/pipelines.ipynb
          - estimators/targets.ipynb
      - section: Guides
        contents:
          - guides/quickstart.ipynb
          - guides/choosing.ipynb
          - guides/table.ipynb
          - guides/adaptive.ipynb
          - guides/digits.ipynb
          - guides/migrating.ipynb
          - guides/large_jobs.ipynb
          - guides/guarantee.ipynb
          - guides/benchmarks.ipynb
      - reference.ipynb
      - section: Models and solvers
        contents:
          - models/base.ipynb
          - models/spectral.ipynb
          - models/solvers.ipynb
          - models/robust.ipynb
          - models/interior.ipynb
          - models/lad.ipynb
          - models/softmax.ipynb
          - core/updates.ipynb
      - section: Inside the package
        contents:
          - estimators/regressor.ipynb
          - estimators/classifier.ipynb
          - certificates/dispatch.ipynb
          - estimators/base.ipynb
          - estimators/validation.ipynb
          - estimators/levels.ipynb
          - estimators/chunks.ipynb
          - estimators/tables.ipynb
          - estimators/questions.ipynb
          - estimators/scores.ipynb
          - evaluation.ipynb
          - plots.ipynb
          - package/demo.ipynb
          - package/names.ipynb
          - package/core_names.ipynb
          - package/pages.ipynb
