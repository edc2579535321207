"""Trace (github.com/dschartman/trace), read from its file and written through `trc`.

Trace keeps two stores: `.trace/issues.jsonl`, and a database that all projects share. `trc` answers
from the database, and after each write it truncates the file and refills it from there. So whatever
the database lacks is erased, and a kill can leave the file short. We take the file as the truth,
and let `trc` write only once its database is seen to agree.
"""
