"""The loop that applies the rules.

`service` leads or stands by, `engine` commits one step at a time, and `decider` does a step's work
in the order that `state.agenda` gives, with the parts in `runs` and `tasks`.
"""
