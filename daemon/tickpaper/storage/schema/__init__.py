"""The stored formats as types of their own, and the steps from each version to the next.

Nothing here changes when a running class does. A change here is a new version, with a step and a sample.
"""
