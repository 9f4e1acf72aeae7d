"""Cells as people write them: numbers, dates, times, ranges and lists."""
