"""Checks that a strategy or gate keeps the promises that replay, recovery and `verify` rest on."""

from tickpaper.conformance.checks import Conformance, check, check_settings

__all__ = ["Conformance", "check", "check_settings"]
