"""What writing and reading share: how attempts went, and what each restart set aside."""
