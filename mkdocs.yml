site_name: rankcore
site_dir: build/site
exclude_docs: "*.py"
hooks: [docs/reference_pages.py]
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions: [def_list, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - install.md
  - Lessons:
      - lessons/best_model.md
      - lessons/reusable_subset.md
      - lessons/regression_gate.md
      - lessons/supernet.md
      - lessons/from_apricot.md
  - Guides:
      - race.md
      - selecting.md
      - assessing.md
      - tasks.md
      - files.md
      - harnesses.md
      - pytorch.md
      - probes.md
      - search.md
      - apricot.md
      - scale.md
  - Reference:
      - reference.md
      - glossary.md
      - methods.md
      - measurements.md
