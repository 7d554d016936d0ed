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
          - numerics/search.ipynb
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
          - ranking/protocol.ipynb
          - families/least_squares/smoothers.ipynb
          - families/least_squares/limits.ipynb
          - families/least_squares/certificate.ipynb
          - ranking/selection.ipynb
          - ranking/sweep.ipynb
          - families/least_squares/kernels.ipynb
          - ranking/paths.ipynb
          - families/lasso/homotopy.ipynb
          - families/lasso/certificate.ipynb
      - section: Other losses
        contents:
          - families/clipped/losses.ipynb
          - families/clipped/curvature.ipynb
          - families/clipped/enclosure.ipynb
          - families/clipped/refinement.ipynb
          - families/clipped/staged.ipynb
          - families/clipped/certificate.ipynb
          - families/lad/refits.ipynb
          - families/lad/certificate.ipynb
          - families/logistic/concordance.ipynb
          - families/logistic/refinement.ipynb
          - families/logistic/certificate.ipynb
      - section: Tuning and pipelines
        contents:
          - wrappers/choices.ipynb
          - families/least_squares/tuned.ipynb
          - numerics/envelope.ipynb
          - families/least_squares/windows.ipynb
          - families/least_squares/tuning.ipynb
          - families/least_squares/leave_one_out.ipynb
          - families/clipped/thresholds.ipynb
          - wrappers/steps.ipynb
          - wrappers/targets.ipynb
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
          - families/base.ipynb
          - numerics/spectral.ipynb
          - numerics/solvers.ipynb
          - families/clipped/model.ipynb
          - families/lad/interior.ipynb
          - families/lad/model.ipynb
          - families/logistic/softmax.ipynb
          - numerics/updates.ipynb
      - section: Inside the package
        contents:
          - estimators/regressor.ipynb
          - estimators/classifier.ipynb
          - wrappers/dispatch.ipynb
          - estimators/base.ipynb
          - estimators/validation.ipynb
          - estimators/levels.ipynb
          - estimators/chunks.ipynb
          - tables/order.ipynb
          - estimators/questions.ipynb
          - estimators/scores.ipynb
          - evaluation.ipynb
          - plots.ipynb
          - package/demo.ipynb
          - package/names.ipynb
          - package/core_names.ipynb
          - package/pages.ipynb
