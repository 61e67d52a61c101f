site_name: blindmap
site_dir: build/docs
strict: true
# So that the pages open straight from the disk.
use_directory_urls: false
nav:
  - index.md
  - Tutorials: [tutorials/firmware.md, tutorials/audit.md, tutorials/selectors.md, tutorials/monitor.md]
  - Guides:
      [install.md, deploy.md, models.md, audit.md, review.md, prove.md, synthesis.md, export.md, battery.md, monitor.md, depthvit.md]
  - Reference:
      [commands.md, json.md, api.md, settings.md, formats.md, firmware.md, statistics.md, papers.md, internals.md]
  - Project: [results.md, CHANGELOG.md, CONTRIBUTING.md]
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
