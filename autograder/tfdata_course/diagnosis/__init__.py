"""One module a topic: its faults, the rules that checks share, and `diagnose`'s inspections."""
