"""Image sets. A loader is a function (data_dir, its settings) -> `ImageSet`, named in its YAML."""
