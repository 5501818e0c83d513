"""Points that stand in for rows, under a metric that no plain norm of the rows gives.

A row's *stand-in* is its unit vector on the globe, the row scaled or whitened, or the row with a
feature added. A key bounds the distance between stand-ins, so trees and screens search those.
What they can't drop is re-scored by the metric's own formula. ``docs/metrics.md`` has the bounds.
"""
