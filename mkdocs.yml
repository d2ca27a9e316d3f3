site_name: rulewood
use_directory_urls: false
theme: readthedocs
hooks: [ci/site_pages.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            docstring_section_style: list
            extensions: [ci/site_docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Guides: [rules.md, retail.md, segments.md, trees.md]
  - Look up:
      - CHANGELOG.md
      - discover.md
      - data.md
      - logs.md
      - items.md
      - mining.md
      - statistics.md
      - measures.md
      - class-rules.md
      - results.md
      - report.md
      - deploying-trees.md
      - cli.md
      - scale.md
      - migrating.md
  - Reference:
      - reference/rulewood.md
      - reference/rulewood.plot.md
      - reference/rulewood.distributed.md
      - reference/rulewood.mlxtend.md
  - About: [performance.md, platforms.md, architecture.md, index-format.md]
