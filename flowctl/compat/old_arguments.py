def accepted(name, found):
    return found
