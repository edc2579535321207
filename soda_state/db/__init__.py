"""`soda.db`: its connections, receipts and migrations."""
