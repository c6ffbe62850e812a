"""Weft for PyTorch: `init_process_group("weft")` needs no import.

This folder is also an install of Weft, with bin, include, lib and share.
"""
