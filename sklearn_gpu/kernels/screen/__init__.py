"""The cheap arithmetic that rules out most pairs, and the bound that makes this safe.

Rows are centred, scaled and rounded into a packed form. For a query q and a row y, a screen
computes the *score* ``|y|² - 2 q·y`` of the rounded rows, which orders rows as their distances do,
up to an error. ``bound.cl`` turns a score or a distance into a *limit*: a row whose score is above
the limit is provably farther. docs/exactness.md has the proof.
"""
