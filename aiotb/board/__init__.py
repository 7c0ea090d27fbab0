"""`aiotb board`: TensorBoard's front end over aiotb's reader, with a tab of our own.

From the disk to the browser:

- `sweep` looks at the runs again and again, and lets one request at a time read them.
- `snapshot` is what the board asks of one run, beyond its curves.
- `provider`, `texts` and `projector` answer TensorBoard's tabs, and `tab/` answers ours.
- `report/` puts a view into one file, for our tab's button and for `aiotb report`.
- `stock` holds all that depends on TensorBoard's internals.
- `server` listens, and turns away what it should not answer. `leaving` ends unwanted work.
"""
