"""GitHub, Gitea and Forgejo, behind one interface. Only callers use them, never the writer."""
