"""Every read for a person, by subject. Each takes a `Reader`, and returns typed records.

`reader` and `visibility` decide what may be seen. `listing`, with `filters` and `pager`, narrows,
orders and pages any list. The other modules have one subject each.
"""
