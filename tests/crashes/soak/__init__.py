"""Eight producers send every kind of command while writers, producers and children are killed.

The seed fixes what each producer sends and the order of the kills. Where they land is up to the
scheduler, so a failing seed may need several runs.
"""
