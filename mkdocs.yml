site_name: blindmap
site_dir: build/docs
strict: true
# So that the pages open straight from the disk.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn
hooks:
  - .ci/docs_hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_style: null
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
