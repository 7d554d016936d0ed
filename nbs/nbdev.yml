project:
  output-dir: _docs

website:
  title: "stablecp"
  site-url: "/"
  description: ""
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
