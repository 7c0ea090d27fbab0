"""Metrics that other tools keep as CSV or JSON, for `read` and for `aiotb ingest`.

`rows` tells which of the two a text is, and `csv_rows` or `json_rows` splits it into named fields.
`measurements` turns those into a step and its values. `metric_file` makes curves of a whole file,
and `hparams` reads the settings that lie beside it.
"""
