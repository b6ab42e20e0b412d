"""Update rules, one a file. Each is listed in `core.catalog`."""
