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
      margin-width: 200px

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
          - core/quantiles.ipynb
          - core/conformity.ipynb
          - core/stability.ipynb
          - core/bounds.ipynb
      - section: Exact sets from one fit
        contents:
          - certificates/protocol.ipynb
          - core/selection.ipynb
          - core/sweep.ipynb
          - certificates/paths.ipynb
          - certificates/curvature.ipynb
          - certificates/refinement.ipynb
          - certificates/huber.ipynb
          - certificates/lad.ipynb
          - certificates/concordance.ipynb
          - certificates/logistic_refinement.ipynb
          - certificates/logistic.ipynb
          - estimators/pipelines.ipynb
          - estimators/targets.ipynb
          - estimators/regressor.ipynb
          - estimators/classifier.ipynb
      - section: Models and solvers
        contents:
          - models/base.ipynb
          - models/spectral.ipynb
          - models/losses.ipynb
          - models/solvers.ipynb
          - models/robust.ipynb
          - models/interior.ipynb
          - models/lad.ipynb
          - models/softmax.ipynb
          - core/updates.ipynb
      - section: Inside the package
        contents:
          - estimators/validation.ipynb
          - estimators/levels.ipynb
          - estimators/chunks.ipynb
          - estimators/tables.ipynb
          - estimators/questions.ipynb
          - estimators/base.ipynb
          - evaluation.ipynb
          - plots.ipynb
          - package/names.ipynb
          - package/core_names.ipynb
          - package/pages.ipynb
