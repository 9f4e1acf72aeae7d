site_name: Gramian
site_description: Fast kernel methods with learned kernels and error certificates
use_directory_urls: false
theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - index.md
  - choosing-a-method.md
  - examples.md
  - command-line.md
  - input-files.md
  - certificates.md
  - copies-and-groups.md
  - decisions.md
  - segments.md
  - error-bars.md
  - counts.md
  - forecasts.md
  - explanations.md
  - shipping.md
  - later-rows.md
  - kernels.md
  - learning-kernels.md
  - gaussian-processes.md
  - experiments.md
  - large-data.md
  - scikit-learn.md
  - benchmarks.md
  - model-format.md
  - troubleshooting.md
  - architecture.md
  - api.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
