"""From a call to the bytes in storage.

The caller's side is `session`, which checks input and puts rows into the `channel`. The other
side is `task`, which takes batches out, has `router` turn them into records, and writes each
`stream`. `writer` is what the two sides share.
"""
