site_name: delta-bench
site_description: Train and compare class-conditional diffusion models on weak labels
site_dir: build/site
use_directory_urls: false # so that the site opens from a disk, with no server
strict: true
hooks: [docs/hooks.py]
watch: [sweeps, benchmark, baselines, delta_core, CONTRIBUTING.md]
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: example/*

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would need a network
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [extra.css]

markdown_extensions:
  - tables
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true

nav:
  - Getting started: index.md
  - How to:
      - Reproduce a table: reproduce.md
      - Work in features, on a CPU: latent.md
      - Clean your labels: own_data.md
      - Generate photographs: photographs.md
      - Use one GPU or several: gpus.md
      - Run on a cluster: slurm.md
      - Add a method, network or dataset: extending.md
      - Watch and tune: research.md
      - Compare and submit a method: benchmark.md
      - Sample and export: sampling.md
  - Reference:
      - Commands and grids: commands.md
      - Settings: settings.md
      - Datasets and annotations: datasets.md
      - Methods: methods.md
      - Library: library.md
      - Formats: formats.md
  - Explanation:
      - How the paper is read: method.md
      - Defaults and their reasons: tuning.md
      - Results: results.md
      - Architecture: architecture.md
  - Contributing: contributing.md
