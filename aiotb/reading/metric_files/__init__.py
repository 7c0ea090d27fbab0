"""Metrics that other tools keep as CSV or JSON, for `read` and for `aiotb ingest`.

`csv_rows` and `json_rows` split a text into named fields, and `measurements` makes steps and values
of those. `metric_file` makes curves of a whole file, less what its `restarts` have superseded, and
`hparams` reads the settings that lie beside it.
"""
