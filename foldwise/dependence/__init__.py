"""How the rows of a table depend on each other: repeated entities, time, and near-copies.

No one sign tells an entity from an ordinary category, or a row's time from a date of birth, so the
signs are counted. A column's name is one of them. A given test set shows the answer outright, by
its inputs alone.
"""
