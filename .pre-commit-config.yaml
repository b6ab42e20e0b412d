repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: python scripts/run.py lint
        language: python
        types_or: [python, toml]
        pass_filenames: false
