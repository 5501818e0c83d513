site_name: sklearn_gpu
site_description: Exact, repeatable, fast nearest neighbours and k-means on CPUs and GPUs
use_directory_urls: false  # So that the site also opens from disk.
exclude_docs: "*.py"

# A new page takes one line here. docs/hooks.py makes the home page, the examples and the reference.
nav:
  - Home: index.md
  - start.md
  - Guides:
      - search.md
      - metrics.md
      - kmeans.md
      - sparse.md
      - density.md
      - silhouette.md
      - imputation.md
      - plugin.md
      - dask.md
  - Topics:
      - estimators.md
      - devices.md
      - exactness.md
      - performance.md
      - toolkit.md
      - architecture.md
      - CONTRIBUTING.md

hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that links work there too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
