"""Whole fits of k-means for many problems at once, each with the bits of a fit of its own.

A fit has five *stages*: the formats, the tolerance, k-means++, Lloyd's iterations, and the inertia.
Each is a kernel whose *steps* go either over a problem's rows or over its centres. Every decision
is made on the device, and a problem that has converged skips its remaining steps.

A CPU's core takes a problem through many steps in one launch. On a GPU a launch is one step, and
several work-groups share each problem. ``problems`` lays out the memory, and ``stages`` launches.
"""
