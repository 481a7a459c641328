"""Builds a prompt from a window, and builds it again from its layout. Every mode configures this one assembler."""

from ctxstream.core.assembly.explaining import explain, parts
from ctxstream.core.assembly.modes import Wants, wants
from ctxstream.core.assembly.planning import Prompt, assemble
from ctxstream.core.assembly.rendering import render

__all__ = ["Prompt", "Wants", "assemble", "explain", "parts", "render", "wants"]
