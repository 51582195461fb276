"""Devices, memory, threads and compilation."""
