"""The command line: options in, one library call, result out."""

from .app import main

__all__ = ["main"]
