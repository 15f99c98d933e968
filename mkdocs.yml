site_name: lowhawk
site_dir: build/site
strict: true
use_directory_urls: false
# The theme would otherwise fetch its highlighter from a third party.
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
markdown_extensions: [tables, attr_list, mkdocs-click]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_source: false, merge_init_into_class: true, docstring_options: {warnings: false}}
nav:
  - index.md
  - Making a model: [training.md, distilling.md, recipes.md, compressing.md]
  - Running it: [detecting.md, models.md, gpu.md, cluster.md, fpga.md]
  - Counting people: [watching.md, scene.md, events.md, tracking.md]
  - Measuring: [evaluating.md, benchmarking.md, energy.md, ranking.md, hosting.md, data.md]
  - Reference: [commands.md, python.md, api.md, inputs.md, labels.md, formats.md, fpga-hardware.md]
  - Figures: [benchmarks.md, aerial.md, thermal.md]
  - development.md
